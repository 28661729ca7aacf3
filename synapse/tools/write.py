"""`write_file` and `edit_file`."""

import codecs
from collections.abc import Callable

from pydantic import Field

from synapse.agent.tool import Action, Arguments, Outcome, SystemText, Tool
from synapse.core.errors import ToolError
from synapse.core.frozen import Frozen
from synapse.core.text import count, decode
from synapse.policy.decisions import Effects
from synapse.tools.file_access import FileAccess, Target
from synapse.tools.replace import replace
from synapse.workspace.diff import diff

_MAX_DIFF = 32_000


class WriteArguments(Arguments):
    path: SystemText
    content: str


class EditArguments(Arguments):
    path: SystemText
    old_string: str = Field(min_length=1)
    new_string: str
    replace_all: bool | None = None


class WriteFile(Frozen, Tool[WriteArguments]):
    name = "write_file"
    description = "Create or replace a file, and make its folders."
    arguments = WriteArguments
    files: FileAccess

    def plan(self, arguments: WriteArguments) -> Action:
        if arguments.path.endswith("/"):
            raise ToolError("That names a folder. Write a file in it, and the folder is made.")
        target = self.files.locate(arguments.path)

        def rewrite(before: bytes | None) -> tuple[bytes, str]:
            self.files.refuse_markers(arguments.content, before)
            if before is None:
                return arguments.content.encode(), f"Created {target.name}."
            return _in_the_style_of(before, arguments.content), f"Replaced {target.name}."

        return change(self.files, target, rewrite)


class EditFile(Frozen, Tool[EditArguments]):
    name = "edit_file"
    description = (
        "Replace old_string, which must match exactly, whitespace included, and only once "
        "unless replace_all."
    )
    arguments = EditArguments
    files: FileAccess

    def plan(self, arguments: EditArguments) -> Action:
        target = self.files.locate(arguments.path)
        old, new = arguments.old_string, arguments.new_string

        def rewrite(before: bytes | None) -> tuple[bytes, str]:
            if before is None:
                raise self.files.missing(target)
            if b"\0" in before[:8000]:
                raise ToolError(f"{target.name} is binary or UTF-16, not UTF-8 text.")
            if old == new:
                raise ToolError("Nothing was changed: old_string and new_string are the same.")
            self.files.refuse_markers(old + new, before)
            after, replaced = replace(before, old, new, everywhere=bool(arguments.replace_all))
            return after, f"Edited {target.name}: {count(replaced, 'replacement')}."

        return change(self.files, target, rewrite)


def change(
    files: FileAccess, target: Target, rewrite: Callable[[bytes | None], tuple[bytes, str]]
) -> Action:
    def preview() -> str:
        before = files.load(target)
        return diff(target.name, before or b"", rewrite(before)[0])

    async def run() -> Outcome:
        before = files.load(target)
        after, message = rewrite(before)
        files.save(target, after)
        return Outcome(message, diff=diff(target.name, before or b"", after)[:_MAX_DIFF])

    # Nothing is read before approval from a file that needs approval to be read.
    is_open = all(map(files.policy.may_read, target.aliases))
    return Action(target.name, Effects(writes=target.aliases), run, preview if is_open else None)


def _in_the_style_of(before: bytes, content: str) -> bytes:
    """`content` with the BOM and line ends of the file it replaces, which the model cannot see."""
    if "\ufffd" in content and "\ufffd".encode() not in before and "\ufffd" in decode(before):
        raise ToolError(
            "Refused: `\ufffd` stands for bytes in this file that are not UTF-8, and writing it "
            "would destroy them. Use edit_file on the text around them."
        )
    if "\r" not in content and before.count(b"\r\n") == before.count(b"\n") > 0:
        content = content.replace("\n", "\r\n")
    if before.startswith(codecs.BOM_UTF8):
        content = "\ufeff" + content.removeprefix("\ufeff")
    return content.encode()
