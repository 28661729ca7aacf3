"""Reads the files that are shown to the model unasked, as far as each may lead."""

import os
from collections.abc import Callable
from dataclasses import field
from pathlib import Path

from synapse.core.frozen import Frozen
from synapse.core.text import decode
from synapse.policy.boundary import is_secret_name
from synapse.policy.decisions import Policy
from synapse.workspace.files import open_file, passes_through, real

Warn = Callable[[str], None]

MAX_FILE_BYTES = 2**20


class InstructionReader(Frozen):
    policy: Policy
    data_dir: Path
    warn: Warn
    _texts: dict[Path, tuple[object, str]] = field(default_factory=dict)

    def is_users(self, path: Path) -> bool:
        """A dry run's copy of the workspace lies in the data directory, and is not the user's."""
        boundary = self.policy.boundary
        in_workspace = any(map(path.is_relative_to, boundary.roots))
        return not in_workspace or any(map(path.is_relative_to, boundary.hidden))

    def name(self, path: Path) -> str:
        if not self.is_users(path):
            return os.path.relpath(path, self.policy.boundary.root)
        if path.is_relative_to(shelf := self.data_dir / "plugins"):
            return f"plugin:{path.relative_to(shelf)}"
        is_stored = path.is_relative_to(self.data_dir)
        return f"user:{path.relative_to(self.data_dir)}" if is_stored else str(path)

    def may_follow(self, path: Path) -> bool:
        """The user's own links lead anywhere, as into dotfiles. A workspace's stay inside."""
        target, boundary = real(path), self.policy.boundary
        if target == path or self.policy.may_read(target):
            return True
        is_planted = passes_through(path, boundary.roots, but=boundary.hidden)
        return self.is_users(path) and not is_planted and not is_secret_name(target.name)

    def read(self, path: Path) -> str | None:
        """None if it is missing, or with a warning if it cannot be used."""
        if not os.path.lexists(path):
            return None
        if not self.may_follow(path):
            return self.refuse(path, "it links to a file that the agent may not see")
        try:
            with open_file(real(path)) as file:
                status = os.fstat(file.fileno())
                stamp = (status.st_ino, status.st_size, status.st_ctime_ns)
                if (known := self._texts.get(path)) and known[0] == stamp:
                    return known[1]
                data = file.read(MAX_FILE_BYTES)
        except OSError as error:
            return self.refuse(path, str(error.strerror))
        if b"\0" in data:
            return self.refuse(path, "it is UTF-16 or binary; save it as UTF-8")
        text = decode(data).replace("\r", "\n").strip()
        if status.st_size > MAX_FILE_BYTES:
            self.warn(f"{self.name(path)} was cut: only its first 1 MiB is read.")
        elif "\ufffd" in text:
            self.warn(f"{self.name(path)} holds bytes that are not UTF-8, which were replaced.")
        self._texts[path] = (stamp, text)
        return text

    def refuse(self, path: Path, reason: str) -> str | None:
        self.warn(f"{self.name(path)} was not read: {reason}.")
        return None
