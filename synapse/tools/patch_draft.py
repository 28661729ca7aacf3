"""Works out in memory what a patch makes of each file, so that a fault changes none."""

import os
from dataclasses import replace
from pathlib import Path

from synapse.core.errors import ToolError
from synapse.core.frozen import Frozen
from synapse.tools import encoding
from synapse.tools.file_access import FileAccess, Target
from synapse.tools.patch_chunks import apply_chunks
from synapse.tools.patch_format import FilePatch

_MAX_TOTAL_BYTES = 128 * 2**20


class Step(Frozen):
    """One file's part of a patch, with its paths resolved."""

    patch: FilePatch
    target: Target
    destination: Target | None = None
    """Where the file is moved to."""


class FileChange(Frozen):
    """A file before and after a patch. None stands for no file."""

    target: Target
    before: bytes | None
    after: bytes | None
    is_seen: bool = True
    """Whether the model knows of every earlier change to it."""
    mode: int | None = None
    """The permissions that a moved file brings along."""
    origin: bytes | None = None
    """What a moved file held at its old path."""

    @property
    def is_void(self) -> bool:
        """Whether the file was added and then moved or deleted, so that nothing is to be done."""
        return self.before is None and self.after is None


class Draft:
    """The files that a patch changes, as they are after the steps so far."""

    def __init__(self, files: FileAccess) -> None:
        self.changes: dict[Path, FileChange] = {}
        self._files = files
        self._bytes_read = 0

    def apply(self, step: Step) -> str:
        """Apply one step, and return a sentence that says what it did."""
        patch = step.patch
        if patch.kind == "add":
            return self._add(step.target, patch.content)
        if patch.kind == "delete":
            self._delete(step.target)
            return f"Deleted {patch.path}."
        if patch.chunks:
            self._update(step.target, patch)
        if step.destination and step.destination.path != step.target.path:
            self._move(step.target, step.destination)
            return f"Moved {patch.path} to {patch.move_to}."
        self._existing(step.target)
        return f"Edited {patch.path}."

    def _add(self, target: Target, content: str) -> str:
        change = self._load(target)
        # A file that the patch deletes and adds again keeps its encoding too.
        replaced = change.before if change.after is None else change.after
        if replaced is None:
            self._files.refuse_redaction_markers(target.name, content, None)
            self.changes[target.path] = replace(change, after=content.encode())
            return f"Created {target.name}."
        if change.after is not None and not change.is_seen:
            raise self._files.unseen_change_error(target)
        old = encoding.to_utf8(target.name, replaced)
        self._files.refuse_redaction_markers(target.name, content, old)
        after = encoding.encode_like(target.name, replaced, content)
        self.changes[target.path] = replace(change, after=after, is_seen=True)
        return f"Replaced {target.name}."

    def _delete(self, target: Target) -> None:
        if os.path.islink(target.path):
            link_text = os.fsencode(os.readlink(target.path))
            self.changes[target.path] = FileChange(target, link_text, None)
            return
        change, _ = self._existing(target)
        if not change.is_seen:
            raise self._files.unseen_change_error(target)
        self.changes[target.path] = replace(change, after=None)

    def _update(self, target: Target, patch: FilePatch) -> None:
        change, data = self._existing(target)
        old = encoding.to_utf8(target.name, data)
        chunk_text = "\n".join(line for chunk in patch.chunks for line in chunk.lines)
        self._files.refuse_redaction_markers(target.name, chunk_text, old)
        added_text = "".join(chunk.added_text for chunk in patch.chunks)
        encoding.require_encodable(target.name, old, added_text)
        new = apply_chunks(target.name, old, patch.chunks)
        self.changes[target.path] = replace(change, after=encoding.from_utf8(new, like=data))

    def _move(self, source: Target, destination: Target) -> None:
        moved, data = self._existing(source)
        replaced = self._load(destination)
        if replaced.after is not None:
            raise ToolError(
                f"Nothing was changed: {source.name} cannot move to {destination.name}, which "
                f"exists. To replace it, put `*** Delete File: {destination.name}` first."
            )
        mode = moved.mode
        if mode is None and moved.before is not None:
            mode = os.lstat(source.path).st_mode & 0o777
        origin = moved.origin or moved.before
        self.changes[source.path] = replace(moved, after=None)
        self.changes[destination.path] = replace(
            replaced, after=data, is_seen=moved.is_seen, mode=mode, origin=origin
        )

    def _existing(self, target: Target) -> tuple[FileChange, bytes]:
        change = self._load(target)
        if change.after is None:
            raise ToolError(f"Nothing was changed: {self._files.not_found_error(target)}")
        return change, change.after

    def _load(self, target: Target) -> FileChange:
        if target.path in self.changes:
            return self.changes[target.path]
        data = self._files.read_current(target)
        self._bytes_read += len(data or b"")
        if self._bytes_read > _MAX_TOTAL_BYTES:
            raise ToolError("Nothing was changed: the files hold over 128 MiB. Split the patch.")
        return FileChange(target, data, data, self._files.is_seen(target, data))
