"""The rule of `--prove`: a new or changed test must itself fail without the rest of the patch."""

from synapse.checkpoints.work import Work
from synapse.verify.strict.check_sets import CheckSet, CommandRun
from synapse.verify.strict.source_text import was_changed
from synapse.verify.summary import bare_test_name


def fails_by_new_test(before: CheckSet, with_tests: CheckSet, work: Work, tests: list[str]) -> bool:
    """Say whether a check fails because of the changed `tests`, which only `with_tests` has."""
    for run in with_tests.runs:
        earlier = before.run_of(run.command)
        if run.has_failure and earlier and _is_new_failure(earlier, run, work, tests):
            return True
    return False


def _is_new_failure(before: CommandRun, run: CommandRun, work: Work, tests: list[str]) -> bool:
    if not before.has_failure:
        return True
    if before.summary is None:
        return False  # It failed before too, and an unknown runner does not say which test did.
    if run.summary is None:
        return True  # The tests no longer compile.
    failed_names = run.summary.failed_names
    if set(failed_names) - set(before.summary.failed_names):
        return True
    if run.summary.failures > before.summary.failures:
        return True
    names = {bare_test_name(name) for name in failed_names}
    return any(was_changed(name, work, file) for name in names for file in tests)
