"""What a runner's summary must say, beside an earlier one, for a check's exit 0 to be believed."""

from dataclasses import replace

from synapse.verify.judged_work import JudgedWork
from synapse.verify.strict import doubts
from synapse.verify.strict.check_sets import CheckSet, CommandRun
from synapse.verify.strict.doubts import Objection
from synapse.verify.strict.source_text import was_changed
from synapse.verify.summary import has_fewer_tests, missing_failures


def objection_to(
    run: CommandRun, earlier: CommandRun | None, judged: JudgedWork
) -> Objection | None:
    """Return why a check that exits 0 did not test enough. `earlier` is None if it never ran."""
    suspects = _suspects(judged)
    before = earlier.summary if earlier else None
    if run.has_failure:
        return doubts.failure_reported(run)
    if earlier and has_fewer_tests(before, run.summary):
        return doubts.fewer_tests(run, earlier, suspects)
    if names := missing_failures(before, run.summary):
        return doubts.missing_tests(run, names, suspects)
    if run.summary and run.summary.ran_no_tests:
        return doubts.no_tests(run, suspects)
    has_no_earlier_count = earlier is None or earlier.ended_early
    if has_no_earlier_count and run.summary is None and judged.should_print_summary(run.command):
        return doubts.no_tests(run, suspects)
    return None


def lost_tests(before: CheckSet, after: CheckSet) -> bool:
    """Say whether any check lacks tests that it had before."""
    for run in after.runs:
        if earlier := before.run_of(run.command):
            summaries = (earlier.summary, run.summary)
            if has_fewer_tests(*summaries) or missing_failures(*summaries):
                return True
    return False


def baseline_after_edits(before: CheckSet, edited: CheckSet, latest: CheckSet) -> CheckSet:
    """Return the runs to compare `latest` with, given those with only the allowed edits."""
    runs = []
    for run in latest.runs:
        with_edits = edited.run_of(run.command)
        if with_edits and _loaded_its_tests(with_edits):
            runs.append(with_edits)
        elif earlier := before.run_of(run.command):
            runs.append(_without_removed_tests(earlier, run))
    return CheckSet(runs)


def changed_inline_tests(before: CheckSet, judged: JudgedWork) -> list[str]:
    """Name the listed tests that failed before, and whose text changed in a source file."""
    summaries = [run.summary for run in before.runs if run.summary]
    failed = sorted({name for each in summaries for name, fails in each.listed.items() if fails})
    judges = {judge.name for judge in judged.judges}
    return [
        f"{name} in {file}"
        for file in judged.work.names
        if file not in judges
        for name in failed
        if was_changed(name, judged.work, file)
    ]


def _suspects(judged: JudgedWork) -> list[str]:
    """Return the changed files that could have lost tests: the judges, or else all others."""
    existed = judged.work.before.exists
    judges = [judge.name for judge in judged.guarded]
    if any(map(existed, judges)):
        return [name for name in judges if existed(name)]
    return [name for name in judged.work.names if name not in judged.editable]


def _loaded_its_tests(run: CommandRun) -> bool:
    """Say whether a run counted the tests. Those that need the rest of the work may not load."""
    summary = run.summary
    if summary is None or summary.ran_no_tests:
        return False
    return run.passed or not summary.uncertain_tests


def _without_removed_tests(earlier: CommandRun, run: CommandRun) -> CommandRun:
    """Return an earlier run without the tests that are gone now. Skipped ones are not gone."""
    before = earlier.summary
    after = run.summary
    if before is None or after is None or before.tests is None or after.tests is None:
        return earlier
    remaining = after.tests + after.skipped - before.skipped
    summary = replace(before, tests=min(before.tests, remaining), uncertain_tests=0, listed={})
    return replace(earlier, summary=summary)
