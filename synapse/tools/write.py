"""The `write_file` and `edit_file` tools."""

import asyncio
import dataclasses
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any

from pydantic import Field, model_validator

from synapse.agent.tool import UNLISTED, Action, Arguments, Equivalent, Outcome, SystemText, Tool
from synapse.core.errors import ToolError
from synapse.core.frozen import Frozen
from synapse.core.text import format_count
from synapse.policy.decisions import Effects
from synapse.tools import encoding
from synapse.tools.file_access import FileAccess, Target
from synapse.tools.replace import match_offsets, replace
from synapse.tools.syntax import syntax_warning
from synapse.workspace.diff import diff

MAX_DIFF_CHARACTERS = 32_000
_MAX_EDITS = 500
_SCRATCH_NOTE = " /tmp is deleted when the run ends: a file for the user goes in the workspace."

Rewrite = Callable[[bytes | None], tuple[bytes, str]]
"""A function from a file's contents (None if missing) to its new contents and a result message."""


class WriteArguments(Arguments):
    """The arguments of `write_file`."""

    path: SystemText
    content: str


class Edit(Arguments):
    """One replacement in a file."""

    old_string: str = Field(min_length=1)
    new_string: str
    replace_all: bool | None = None


class EditArguments(Arguments):
    """The arguments of `edit_file`: one replacement, or a list of them as `edits`."""

    path: SystemText
    old_string: str
    new_string: str
    replace_all: bool | None = None
    edits: Annotated[list[Edit] | None, UNLISTED] = Field(None, max_length=_MAX_EDITS)

    @model_validator(mode="before")
    @classmethod
    def _let_edits_stand_in(cls, values: Any) -> Any:
        """Fill in the two strings, which the schema requires, for a call with `edits`."""
        if not (isinstance(values, dict) and values.get("edits")):
            return values
        if any(values.get(name) for name in Edit.model_fields):
            raise ValueError("with `edits`, put old_string, new_string and replace_all inside it")
        return values | {"old_string": "", "new_string": ""}

    def all_edits(self) -> list[Edit]:
        """Return the replacements, in order."""
        if self.edits:
            return self.edits
        if not self.old_string:
            raise ToolError(
                "Not run: old_string is empty. Give the text to replace, or use write_file to "
                "write a whole file."
            )
        return [Edit(**self.model_dump(include=set(Edit.model_fields)))]


class WriteFile(Frozen, Tool[WriteArguments]):
    """Writes a whole file. One that is replaced keeps its encoding, BOM and line endings."""

    name = "write_file"
    description = "Create or replace a file, and make its folders."
    arguments = WriteArguments
    files: FileAccess

    def plan(self, arguments: WriteArguments) -> Action:
        if arguments.path.endswith("/"):
            raise ToolError("That names a folder. Write a file in it, and the folder is made.")
        target = self.files.locate(arguments.path)
        content = arguments.content

        def rewrite(before: bytes | None) -> tuple[bytes, str]:
            if before is None:
                self.files.refuse_redaction_markers(target.name, content, None)
                note = _SCRATCH_NOTE if self.files.boundary.is_scratch(target.path) else ""
                return content.encode(), f"Created {target.name}.{note}"
            old = encoding.to_utf8(target.name, before)
            self.files.refuse_redaction_markers(target.name, content, old)
            after = encoding.encode_like(target.name, before, content)
            if after == before:
                return after, f"{target.name} already has this content."
            return after, f"Replaced {target.name}."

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
        edits = arguments.all_edits()

        def rewrite(before: bytes | None) -> tuple[bytes, str]:
            if before is None:
                raise self.files.not_found_error(target)
            data = encoding.to_utf8(target.name, before)
            total = 0
            for number, edit in enumerate(edits, start=1):
                try:
                    data, replacements = self._apply(target.name, data, edit)
                except ToolError as error:
                    if len(edits) == 1:
                        raise
                    failed = f"Edit {number} of {len(edits)} failed; correct it and send all again."
                    raise ToolError(f"{failed} {error}") from None
                total += replacements
            message = f"Edited {target.name}: {format_count(total, 'replacement')}."
            return encoding.from_utf8(data, like=before), message

        action = plan_rewrite(self.files, target, rewrite, matches_text=True)
        path = {"path": arguments.path}
        single_edits = [
            Equivalent(self.name, path | edit.model_dump(exclude_none=True), action.effects)
            for edit in arguments.edits or ()
        ]
        return dataclasses.replace(action, equivalents=lambda: single_edits)

    def _apply(self, name: str, data: bytes, edit: Edit) -> tuple[bytes, int]:
        old = edit.old_string
        new = edit.new_string
        if old == new:
            raise ToolError(
                "Nothing was changed: old_string and new_string are the same. "
                "Put the changed text in new_string."
            )
        self.files.refuse_redaction_markers(name, old + new, data)
        encoding.require_encodable(name, data, old + new)
        result = replace(data, old, new, everywhere=bool(edit.replace_all))
        encoding.require_whole_characters(name, data, match_offsets(data, old))
        return result


def plan_rewrite(
    files: FileAccess, target: Target, rewrite: Rewrite, *, matches_text: bool = False
) -> Action:
    """Return an action that applies `rewrite` to a file, with the diff as its preview.

    `matches_text` says that `rewrite` changes only text that the model has quoted. It then also
    applies to a file with a change that the model has not seen, and that change stays unseen.
    """
    read = files.read_current if matches_text else files.read_for_edit

    def preview() -> str:
        before = read(target)
        after, _ = rewrite(before)
        return text_diff(target.name, before, after)

    async def run() -> Outcome:
        before = read(target)
        after, message = rewrite(before)
        files.write(target, after, is_seen=files.is_seen(target, before))
        warning = await asyncio.to_thread(syntax_warning, target.name, target.path, before, after)
        if warning:
            message += f"\n{warning}"
        file_diff = text_diff(target.name, before, after)
        return Outcome(message, diff=file_diff[:MAX_DIFF_CHARACTERS])

    effects = Effects(writes=target.aliases)
    if all(files.policy.may_read(path) for path in target.aliases):
        return Action(target.name, effects, run, preview)
    # Reading this file needs approval, and a preview would read it before that is given.
    return Action(target.name, effects, run)


def text_diff(name: str, before: bytes | None, after: bytes | None) -> str:
    """Return the diff between two versions of a file, whatever their encoding. None is no file."""
    with suppress(ToolError):
        old = encoding.to_utf8(name, before or b"")
        return diff(name, old, encoding.to_utf8(name, after or b""))
    return f"--- {name}\n+++ {name}\nA binary file, which is not shown."
