"""The rule of `--hidden-check`."""

from collections.abc import Sequence
from pathlib import Path

from synapse.verify.judged_work import JudgedWork
from synapse.verify.strict import doubts
from synapse.verify.strict.check_sets import CheckSet, CheckSetRunner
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
    return [doubts.hidden_check_failed(problem) for problem in _problems(checks)]


def _problems(checks: CheckSet) -> list[str]:
    if checks.failed_setup:
        return [f"did not run: its setup exits {checks.failed_setup.exit_code}"]
    problems = []
    for run in checks.runs:
        if not run.passed:
            problems.append(f"exits {run.exit_code}")
        elif run.summary and run.summary.failures:
            problems.append("exits 0, but its output reports a failed test")
        elif run.summary and run.summary.ran_no_tests:
            problems.append("passes without running a test")
    return problems
