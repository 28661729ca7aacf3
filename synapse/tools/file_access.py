"""Path resolution, reading and writing, shared by the file tools."""

import difflib
import errno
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
_UNSEEN = b""
"""Stands for the hash of a file with a change that the model has not seen."""
_ADVICE = {
    errno.EISDIR: "Name a file in it, or use the shell for a whole folder.",
    errno.ENOTDIR: "A part of the path is a file. Check the path with glob.",
    errno.ELOOP: "Look at the links in its path with ls -l in the shell.",
    errno.ENAMETOOLONG: "Use a shorter name.",
    errno.EACCES: "Look at its permissions with ls -l in the shell, or use another file.",
    errno.ENOSPC: "Delete files that you made and no longer need, and try again.",
}
"""What the model can do about each error of the system."""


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
        unresolved = self._on_host(self.cwd / name)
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
        unresolved = self._on_host(self.cwd / name)
        if unresolved.is_symlink():
            return real_path(unresolved.parent) / unresolved.name
        return real_path(unresolved)

    def locate_link(self, name: str) -> Target | None:
        """Return the link `name` itself, not what it points at, or None if it is not a link."""
        folder_name, file_name = os.path.split(name)
        folder = self.locate(folder_name or ".")
        path = folder.path / file_name
        if not os.path.islink(path):
            return None
        return Target(name, path, tuple(alias / file_name for alias in folder.aliases))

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
        return str(self.boundary.to_sandbox(path))

    def not_found_error(self, target: Target) -> ToolError:
        """Return the error for a missing file, which suggests a similar name if there is one."""
        folder = target.path.parent
        siblings = os.listdir(folder) if os.path.isdir(folder) else []
        similar = difflib.get_close_matches(target.path.name, siblings, n=1)
        advice = "Look for it with glob."
        if self.boundary.is_scratch(target.path):
            advice = "/tmp is private to this run, and holds only what you have put there."
        if similar:
            advice = f"Did you mean {self.display_name(folder / similar[0])}?"
        return ToolError(f"{target.name} does not exist. {advice}")

    def unseen_change_error(self, target: Target) -> ToolError:
        """Return the error for replacing a file that has a change which the model has not seen."""
        return ToolError(
            f"Nothing was changed: {target.name} has changed since you last saw it. "
            "Read it again first."
        )

    def open(self, target: Target) -> BinaryIO:
        """Open a file for the model to read, and remember which version that was."""
        try:
            file = open_file(target.path)
        except FileNotFoundError:
            raise self.not_found_error(target) from None
        except OSError as error:
            raise _access_error(target, error) from None
        if os.fstat(file.fileno()).st_size <= MAX_EDITABLE_BYTES:
            self.note_version(target, file.read())
            file.seek(0)
        return file

    def read_current(self, target: Target) -> bytes | None:
        """Return the contents of a file that is about to be changed, or None if it is missing."""
        try:
            with open_file(target.path) as file:
                data = file.read(MAX_EDITABLE_BYTES + 1)
        except FileNotFoundError:
            return None
        except OSError as error:
            raise _access_error(target, error) from None
        if len(data) > MAX_EDITABLE_BYTES:
            raise ToolError(f"{target.name} is larger than 32 MiB. Change it with the shell.")
        return data

    def read_for_edit(self, target: Target) -> bytes | None:
        """Return what `read_current` does, but raise `ToolError` if it has an unseen change."""
        data = self.read_current(target)
        if not self.is_seen(target, data):
            raise self.unseen_change_error(target)
        return data

    def is_seen(self, target: Target, data: bytes | None) -> bool:
        """Say whether a file that holds `data` is as the model last saw it, if it ever did."""
        if data is None or target.path not in self._seen_hashes:
            return True
        return self._seen_hashes[target.path] == _hash(data)

    def note_version(self, target: Target, data: bytes | None, *, is_seen: bool = True) -> None:
        """Remember that a file now holds `data`, or is gone, and whether the model knows it all."""
        if data is None:
            self._seen_hashes.pop(target.path, None)
        else:
            self._seen_hashes[target.path] = _hash(data) if is_seen else _UNSEEN

    def refuse_redaction_markers(self, name: str, text: str, existing: bytes | None) -> None:
        """Raise `ToolError` if `text` has a redaction marker that the file does not really have."""
        for marker in self.redact.markers_in(text):
            if marker.encode() not in (existing or b""):
                raise ToolError(
                    f"Nothing was changed: {marker} is a redaction marker that stands for a "
                    f"secret, not the real text of {name}. Use edit_file on the text around it, "
                    "and leave it out."
                )

    def write(self, target: Target, data: bytes, *, is_seen: bool = True) -> None:
        """Write a file. `is_seen` is false if it keeps a change that the model has not seen."""
        try:
            write_file(target.path, data)
        except OSError as error:
            raise _access_error(target, error) from None
        self.note_version(target, data, is_seen=is_seen)

    def _on_host(self, path: Path) -> Path:
        """Return where a path, as the model's commands see it, is on the host."""
        return self.boundary.to_host(self._redirect_to_copy(path))

    def _redirect_to_copy(self, path: Path) -> Path:
        """Map a workspace path into the private copy: in a dry run the model names the original."""
        if self._copy is None or is_within(path, (*self.boundary.readable, *self.boundary.skills)):
            return path
        return self._copy.path_for(path)

    def _resolve(self, path: Path) -> Path:
        if self.boundary.is_scratch(path):  # A link there names paths as commands see them.
            return real_path(self._on_host(real_path(path)))
        path = real_path(path)
        if self._copy:  # A link in the copy may point back into the original.
            return real_path(self._redirect_to_copy(path))
        return path


def _access_error(target: Target, error: OSError) -> ToolError:
    advice = _ADVICE.get(error.errno or 0, "Look into it with the shell, or use another file.")
    return ToolError(f"{target.name}: {error.strerror or error}. {advice}")


def _hash(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()
