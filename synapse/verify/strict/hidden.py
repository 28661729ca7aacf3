"""The rule of `--hidden-check`."""

from collections.abc import Sequence
from pathlib import Path

from synapse.core.events import Warned
from synapse.core.text import format_count
from synapse.verify.judged_work import JudgedWork
from synapse.verify.strict import doubts
from synapse.verify.strict.check_sets import CheckSetRunner, CommandRun
from synapse.verify.strict.doubts import Objection
from synapse.workspace.clean_copy import laid_over


async def run_hidden_checks(
    commands: Sequence[str], files: Path | None, judged: JudgedWork, runner: CheckSetRunner
) -> list[Objection]:
    """Run the hidden checks without the work's changes to judges, and with `files` laid over it."""
    overrides = dict(judged.without_judges().overrides)
    if files:
        overrides |= laid_over(judged.work.root, files)
    checks = await runner.run("hidden", overrides, commands)
    if checks.failed_setup:
        problem = f"did not run: its setup exits {checks.failed_setup.exit_code}"
        return [doubts.hidden_check_failed(problem)]
    objections = []
    for command, run in zip(commands, checks.runs, strict=True):
        if run.summary and run.summary.skipped:
            skipped = format_count(run.summary.skipped, "test")
            runner.emit(Warned(f"The hidden check skipped {skipped}."))
        if problem := _problem(run, expects_summary=judged.should_print_summary(command)):
            objections.append(doubts.hidden_check_failed(problem))
    return objections


def _problem(run: CommandRun, *, expects_summary: bool) -> str:
    if not run.passed:
        return f"exits {run.exit_code}"
    if run.has_failure:
        return "exits 0, but its output reports a failed test"
    ran_no_tests = run.summary.ran_no_tests if run.summary else expects_summary
    if ran_no_tests:
        return "passes without running a test"
    return ""
