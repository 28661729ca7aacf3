"""What the file tools share: where paths lead, and which version of each file the model saw."""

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
from synapse.workspace.files import open_file, real, write_file

MAX_EDITED = 32 * 2**20


class Target(Frozen):
    """A path that the model gave, resolved once so that what is decided on is what is opened."""

    name: str
    path: Path
    aliases: tuple[Path, ...]
    """`path`, and the links that led to it: a `.env` is secret whatever it points at."""


class FileAccess:
    def __init__(
        self, cwd: Path, policy: Policy, redact: Redactor, copy: WorkspaceCopy | None
    ) -> None:
        self._copy = copy
        self.cwd = cwd
        self.policy = policy
        self.boundary = policy.boundary
        self.redact = redact
        self._seen: dict[Path, bytes] = {}

    def locate(self, name: str) -> Target:
        if name == "~" or name.startswith("~/"):
            raise ToolError("`~` is not expanded. Give a path inside the workspace.")
        given = self._at_hand(self.cwd / name)
        path = self._resolve(given)
        spellings = (real(given.parent) / given.name, Path(os.path.normpath(given)))
        others = [
            other
            for other in spellings
            if other != path
            and self._resolve(other) == path
            and any(map(other.is_relative_to, self.boundary.roots))
        ]
        return Target(name, path, tuple(dict.fromkeys((path, *others))))

    def readable_file(self, name: str) -> Path | None:
        """The file that some words name, from here or from the root, if it may be read unasked."""
        if "\0" in name:
            return None
        paths = (self._resolve(self._at_hand(top / name)) for top in (self.cwd, self.boundary.root))
        return next((p for p in paths if os.path.isfile(p) and self.policy.may_read(p)), None)

    def entry(self, name: str) -> Path:
        """The path of `name` itself, even if that is a link."""
        given = self._at_hand(self.cwd / name)
        return real(given.parent) / given.name if given.is_symlink() else real(given)

    def _at_hand(self, path: Path) -> Path:
        """In a dry run the model names the original workspace, and gets the copy."""
        is_lent = any(map(path.is_relative_to, (*self.boundary.readable, *self.boundary.skills)))
        return self._copy.path_for(path) if self._copy and not is_lent else path

    def _resolve(self, path: Path) -> Path:
        path = real(path)
        return real(self._at_hand(path)) if self._copy else path

    def label(self, path: Path) -> str:
        """How to name `path` to the model, so that it can pass the name back."""
        inside = path.is_relative_to(self.boundary.root)
        return os.path.relpath(path, self.cwd) if inside else str(path)

    def missing(self, target: Target) -> ToolError:
        siblings = os.listdir(target.path.parent) if os.path.isdir(target.path.parent) else []
        close = difflib.get_close_matches(target.path.name, siblings, n=1)
        advice = f"Did you mean {self.label(target.path.parent / close[0])}?" if close else ""
        return ToolError(f"{target.name} does not exist. {advice or 'Look for it with glob.'}")

    def open(self, target: Target) -> BinaryIO:
        """Open a file for the model to read, and remember which version that was."""
        try:
            file = open_file(target.path)
        except FileNotFoundError:
            raise self.missing(target) from None
        except IsADirectoryError:
            raise ToolError(f"{target.name} is a directory. List it with glob.") from None
        if os.fstat(file.fileno()).st_size <= MAX_EDITED:
            self._seen[target.path] = hashlib.sha256(file.read()).digest()
            file.seek(0)
        return file

    def load(self, target: Target) -> bytes | None:
        """The contents of a file that is about to be changed, or None if there is none."""
        try:
            with open_file(target.path) as file:
                data = file.read(MAX_EDITED + 1)
        except FileNotFoundError:
            return None
        if len(data) > MAX_EDITED:
            raise ToolError(f"{target.name} is larger than 32 MiB. Change it with the shell.")
        if target.path in self._seen and self._seen[target.path] != hashlib.sha256(data).digest():
            raise ToolError(
                f"Refused: {target.name} has changed since you last saw it. Read it again first."
            )
        return data

    def refuse_markers(self, text: str, existing: bytes | None) -> None:
        for marker in self.redact.markers_in(text):
            if marker.encode() not in (existing or b""):
                raise ToolError(
                    f"Refused: {marker} is a redaction marker that stands for a secret, not the "
                    "file's real text. Use edit_file on the text around it, and leave it out."
                )

    def save(self, target: Target, data: bytes) -> None:
        write_file(target.path, data)
        self._seen[target.path] = hashlib.sha256(data).digest()
