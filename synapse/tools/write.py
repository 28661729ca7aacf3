"""The `write_file` and `edit_file` tools."""

import codecs
from collections.abc import Callable

from pydantic import Field

from synapse.agent.tool import Action, Arguments, Outcome, SystemText, Tool
from synapse.core.errors import ToolError
from synapse.core.frozen import Frozen
from synapse.core.text import decode, format_count
from synapse.policy.decisions import Effects
from synapse.tools.file_access import SNIFFED_BYTES, FileAccess, Target
from synapse.tools.replace import replace
from synapse.workspace.diff import diff

_MAX_DIFF_CHARACTERS = 32_000

Rewrite = Callable[[bytes | None], tuple[bytes, str]]
"""A function from a file's contents (None if missing) to its new contents and a result message."""


class WriteArguments(Arguments):
    """The arguments of `write_file`."""

    path: SystemText
    content: str


class EditArguments(Arguments):
    """The arguments of `edit_file`."""

    path: SystemText
    old_string: str = Field(min_length=1)
    new_string: str
    replace_all: bool | None = None


class WriteFile(Frozen, Tool[WriteArguments]):
    """Writes a whole file. One that is replaced keeps its line endings and byte order mark."""

    name = "write_file"
    description = "Create or replace a file, and make its folders."
    arguments = WriteArguments
    files: FileAccess

    def plan(self, arguments: WriteArguments) -> Action:
        if arguments.path.endswith("/"):
            raise ToolError("That names a folder. Write a file in it, and the folder is made.")
        target = self.files.locate(arguments.path)

        def rewrite(before: bytes | None) -> tuple[bytes, str]:
            self.files.refuse_redaction_markers(arguments.content, before)
            if before is None:
                return arguments.content.encode(), f"Created {target.name}."
            return _encode_like(before, arguments.content), f"Replaced {target.name}."

        return plan_rewrite(self.files, target, rewrite)


class EditFile(Frozen, Tool[EditArguments]):
    """Replaces an exact string in a text file."""

    name = "edit_file"
    description = (
        "Replace old_string, which must match exactly, whitespace included, and only once "
        "unless replace_all."
    )
    arguments = EditArguments
    files: FileAccess

    def plan(self, arguments: EditArguments) -> Action:
        target = self.files.locate(arguments.path)
        old = arguments.old_string
        new = arguments.new_string

        def rewrite(before: bytes | None) -> tuple[bytes, str]:
            if before is None:
                raise self.files.not_found_error(target)
            if b"\0" in before[:SNIFFED_BYTES]:
                raise ToolError(f"{target.name} is binary or UTF-16, not UTF-8 text.")
            if old == new:
                raise ToolError("Nothing was changed: old_string and new_string are the same.")
            self.files.refuse_redaction_markers(old + new, before)
            after, replacements = replace(before, old, new, everywhere=bool(arguments.replace_all))
            return after, f"Edited {target.name}: {format_count(replacements, 'replacement')}."

        return plan_rewrite(self.files, target, rewrite)


def plan_rewrite(files: FileAccess, target: Target, rewrite: Rewrite) -> Action:
    """Return an action that applies `rewrite` to a file, with the diff as its preview."""

    def preview() -> str:
        before = files.read_for_edit(target)
        after, _ = rewrite(before)
        return diff(target.name, before or b"", after)

    async def run() -> Outcome:
        before = files.read_for_edit(target)
        after, message = rewrite(before)
        files.write(target, after)
        file_diff = diff(target.name, before or b"", after)
        return Outcome(message, diff=file_diff[:_MAX_DIFF_CHARACTERS])

    effects = Effects(writes=target.aliases)
    if all(files.policy.may_read(path) for path in target.aliases):
        return Action(target.name, effects, run, preview)
    # Reading this file needs approval, and a preview would read it before that is given.
    return Action(target.name, effects, run)


def _encode_like(before: bytes, content: str) -> bytes:
    """Encode `content` with the replaced file's BOM and line endings, which the model cannot see.

    Raises `ToolError` if that would overwrite bytes that are not UTF-8 with U+FFFD.
    """
    if "\ufffd" in content and "\ufffd".encode() not in before and "\ufffd" in decode(before):
        raise ToolError(
            "Refused: `\ufffd` stands for bytes in this file that are not UTF-8, and writing it "
            "would destroy them. Use edit_file on the text around them."
        )
    if "\r" not in content and _uses_only_crlf(before):
        content = content.replace("\n", "\r\n")
    if before.startswith(codecs.BOM_UTF8):
        content = "\ufeff" + content.removeprefix("\ufeff")
    return content.encode()


def _uses_only_crlf(data: bytes) -> bool:
    crlf_count = data.count(b"\r\n")
    return crlf_count > 0 and crlf_count == data.count(b"\n")
