"""Path resolution, reading and writing, shared by the file tools."""

import difflib
import hashlib
import os
from pathlib import Path
from typing import BinaryIO

from synapse.core.errors import ToolError
from synapse.core.frozen import Frozen
from synapse.core.redaction import Redactor
from synapse.policy.decisions import Policy
from synapse.workspace.copy import WorkspaceCopy
from synapse.workspace.files import is_within, open_file, real_path, write_file

MAX_EDITABLE_BYTES = 32 * 2**20
SNIFFED_BYTES = 8000
"""How much of the start of a file is examined to tell text from binary data."""


class Target(Frozen):
    """A path from the model, resolved once so that the policy checks the file that is opened."""

    name: str
    """The path as the model wrote it."""
    path: Path
    """The absolute path, with every link resolved."""
    aliases: tuple[Path, ...]
    """`path`, and the links that led to it: a `.env` is secret whatever it points at."""


class FileAccess:
    """One agent's access to files.

    It resolves the model's paths, and remembers which version of each file the model last saw,
    so that a write never overwrites a change that the model does not know about.
    """

    def __init__(
        self, cwd: Path, policy: Policy, redact: Redactor, copy: WorkspaceCopy | None
    ) -> None:
        self._copy = copy
        self.cwd = cwd
        self.policy = policy
        self.boundary = policy.boundary
        self.redact = redact
        self._seen_hashes: dict[Path, bytes] = {}

    def locate(self, name: str) -> Target:
        """Resolve a path from the model, which is absolute or relative to `cwd`."""
        if name == "~" or name.startswith("~/"):
            raise ToolError("`~` is not expanded. Give a path inside the workspace.")
        unresolved = self._redirect_to_copy(self.cwd / name)
        path = self._resolve(unresolved)
        aliases = [path]
        spellings = (
            real_path(unresolved.parent) / unresolved.name,
            Path(os.path.normpath(unresolved)),
        )
        for spelling in spellings:
            if (
                spelling not in aliases
                and self._resolve(spelling) == path
                and is_within(spelling, self.boundary.roots)
            ):
                aliases.append(spelling)
        return Target(name, path, tuple(aliases))

    def locate_entry(self, name: str) -> Path:
        """Resolve a path from the model, without following a link in its last component."""
        unresolved = self._redirect_to_copy(self.cwd / name)
        if unresolved.is_symlink():
            return real_path(unresolved.parent) / unresolved.name
        return real_path(unresolved)

    def readable_file(self, name: str) -> Path | None:
        """Return the file at `name`, from `cwd` or the root, if reading it needs no approval."""
        if "\0" in name:
            return None
        for folder in (self.cwd, self.boundary.root):
            path = self._resolve(self._redirect_to_copy(folder / name))
            if os.path.isfile(path) and self.policy.may_read(path):
                return path
        return None

    def display_name(self, path: Path) -> str:
        """Return the name to show the model for `path`, which it can pass back to a tool."""
        if path.is_relative_to(self.boundary.root):
            return os.path.relpath(path, self.cwd)
        return str(path)

    def not_found_error(self, target: Target) -> ToolError:
        """Return the error for a missing file, which suggests a similar name if there is one."""
        folder = target.path.parent
        siblings = os.listdir(folder) if os.path.isdir(folder) else []
        similar = difflib.get_close_matches(target.path.name, siblings, n=1)
        advice = "Look for it with glob."
        if similar:
            advice = f"Did you mean {self.display_name(folder / similar[0])}?"
        return ToolError(f"{target.name} does not exist. {advice}")

    def open(self, target: Target) -> BinaryIO:
        """Open a file for the model to read, and remember which version that was."""
        try:
            file = open_file(target.path)
        except FileNotFoundError:
            raise self.not_found_error(target) from None
        except IsADirectoryError:
            raise ToolError(f"{target.name} is a directory. List it with glob.") from None
        if os.fstat(file.fileno()).st_size <= MAX_EDITABLE_BYTES:
            self._seen_hashes[target.path] = _hash(file.read())
            file.seek(0)
        return file

    def read_for_edit(self, target: Target) -> bytes | None:
        """Return the contents of a file that is about to be changed, or None if it is missing.

        Raises `ToolError` if it is too large, or has changed since the model last saw it.
        """
        try:
            with open_file(target.path) as file:
                data = file.read(MAX_EDITABLE_BYTES + 1)
        except FileNotFoundError:
            return None
        if len(data) > MAX_EDITABLE_BYTES:
            raise ToolError(f"{target.name} is larger than 32 MiB. Change it with the shell.")
        if target.path in self._seen_hashes and self._seen_hashes[target.path] != _hash(data):
            raise ToolError(
                f"Refused: {target.name} has changed since you last saw it. Read it again first."
            )
        return data

    def refuse_redaction_markers(self, text: str, existing: bytes | None) -> None:
        """Raise `ToolError` if `text` has a redaction marker that the file does not really have."""
        for marker in self.redact.markers_in(text):
            if marker.encode() not in (existing or b""):
                raise ToolError(
                    f"Refused: {marker} is a redaction marker that stands for a secret, not the "
                    "file's real text. Use edit_file on the text around it, and leave it out."
                )

    def write(self, target: Target, data: bytes) -> None:
        """Write a file, and remember this version as the one that the model has seen."""
        write_file(target.path, data)
        self._seen_hashes[target.path] = _hash(data)

    def _redirect_to_copy(self, path: Path) -> Path:
        """Map a workspace path into the private copy: in a dry run the model names the original."""
        if self._copy is None or is_within(path, (*self.boundary.readable, *self.boundary.skills)):
            return path
        return self._copy.path_for(path)

    def _resolve(self, path: Path) -> Path:
        path = real_path(path)
        if self._copy:  # A link in the copy may point back into the original.
            return real_path(self._redirect_to_copy(path))
        return path


def _hash(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()
