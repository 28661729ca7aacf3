"""The rule of `--prove`: a new or changed test must itself fail without the rest of the patch."""

import re
from collections.abc import Sequence

from synapse.checkpoints.work import Work
from synapse.core.text import decode
from synapse.verify.strict.check_sets import CheckSet, CommandRun
from synapse.verify.summary import bare_test_name
from synapse.verify.tree import Tree


def fails_by_new_test(before: CheckSet, with_tests: CheckSet, work: Work, tests: list[str]) -> bool:
    """Say whether a check fails because of the changed `tests`, which only `with_tests` has."""
    for run in with_tests.runs:
        earlier = before.run_of(run.command)
        if _has_failure(run) and earlier and _is_new_failure(earlier, run, work, tests):
            return True
    return False


def _has_failure(run: CommandRun) -> bool:
    return not run.passed or bool(run.summary and run.summary.failures)


def _is_new_failure(before: CommandRun, run: CommandRun, work: Work, tests: list[str]) -> bool:
    if not _has_failure(before):
        return True
    if before.summary is None or run.summary is None:
        return False  # It failed before too, and an unknown runner does not say which test did.
    failed_names = run.summary.failed_names
    if set(failed_names) - set(before.summary.failed_names):
        return True
    if run.summary.failures > before.summary.failures:
        return True
    return any(_was_changed(bare_test_name(name), work, tests) for name in failed_names)


def _was_changed(test_name: str, work: Work, files: Sequence[str]) -> bool:
    """Say whether the text of a test, which failed before too, is not what it was."""
    for file in files:
        blocks = _blocks(work.after, file, test_name)
        if blocks and blocks != _blocks(work.before, file, test_name):
            return True
    return False


def _blocks(tree: Tree, file: str, test_name: str) -> list[str]:
    """Return the lines that name a test, each with the more indented lines after it."""
    mention = re.compile(rf"(?<!\w){re.escape(test_name)}(?!\w)")
    lines = []
    block_indent: int | None = None
    for line in decode(tree.read(file) or b"").split("\n"):
        text = line.strip()
        if not text or text.startswith(("#", "//")) or text == "{":
            continue
        indent = len(line) - len(line.lstrip())
        if block_indent is None or indent <= block_indent:
            block_indent = indent if mention.search(line) else None
        if block_indent is not None:
            lines.append(text)
    return lines
