"""The one description of what the agent may touch.

The file tools ask it about each path and the sandbox builds its mounts from it, so the two
cannot disagree. Every path given to it is absolute and already free of links.
"""

import fnmatch
import re
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path


def _any_of(*globs: str) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, globs)), re.IGNORECASE)


_SECRET_NAMES = _any_of(
    *(".env", ".env.*", ".envrc", ".netrc", ".pypirc", ".git-credentials"),
    *("id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "*.pem", "*.key", "*.p12", "*.pfx"),
)
_PUBLIC_NAMES = _any_of(
    *("*.example", "*.sample", "*.template", "*.dist"),
    *("*cert.pem", "*chain.pem", "ca.pem", "ca-bundle.pem", "public.pem", "*.pub.pem"),
)

DEPENDENCY_FOLDERS = frozenset({"node_modules", "site-packages"})
"""Published packages hold no secrets of the user's, and need the certificates that they ship."""


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAMES.match(name)) and not _PUBLIC_NAMES.match(name)


class Zone(Enum):
    WRITABLE = auto()
    READ_ONLY = auto()
    SECRET = auto()
    GIT = auto()
    OUTSIDE = auto()


@dataclass(frozen=True)
class Boundary:
    root: Path
    writable: bool = True
    protected: tuple[Path, ...] = ()
    """Inside the workspace, but read-only."""
    hidden: tuple[Path, ...] = ()
    """Never seen, even where they lie inside the workspace."""
    readable: tuple[Path, ...] = ()
    """Readable wherever they lie: saved output."""
    git_dirs: tuple[Path, ...] = ()
    """Read-only in the sandbox, and closed to the file tools because of their credentials."""

    def zone(self, path: Path) -> Zone:
        if _within(path, self.readable):
            return Zone.READ_ONLY
        if not path.is_relative_to(self.root) or _within(path, self.hidden):
            return Zone.OUTSIDE
        parts = path.relative_to(self.root).parts
        # A case-insensitive file system opens `.git` by the name `.GIT`.
        if ".git" in map(str.lower, parts) or _within(path, self.git_dirs):
            return Zone.GIT
        if parts and is_secret_name(path.name) and DEPENDENCY_FOLDERS.isdisjoint(parts):
            return Zone.SECRET
        if not self.writable or _within(path, self.protected):
            return Zone.READ_ONLY
        return Zone.WRITABLE

    def is_open(self, path: Path) -> bool:
        """Whether `path` can be read in every mode without asking."""
        return self.zone(path) in (Zone.WRITABLE, Zone.READ_ONLY)


def _within(path: Path, folders: tuple[Path, ...]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)
