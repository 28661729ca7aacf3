"""Finds out whether one test's text was changed, in any language, by its name and indentation."""

import re

from synapse.checkpoints.work import Work
from synapse.core.text import decode
from synapse.verify.tree import Tree


def was_changed(test_name: str, work: Work, file: str) -> bool:
    """Say whether `file` has a test of this name, whose text is not what it was."""
    blocks = _blocks(work.after, file, test_name)
    return bool(blocks) and blocks != _blocks(work.before, file, test_name)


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
