"""The one description of what the agent may touch.

The file tools ask it about each path and the sandbox builds its mounts from it, so the two
cannot disagree. Every path given to it is absolute and already free of links.
"""

import fnmatch
import re
from dataclasses import field
from enum import Enum, auto
from pathlib import Path

from synapse.core.frozen import Frozen
from synapse.policy.paths import matches, names_the_file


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


class Boundary(Frozen):
    root: Path
    writable: bool = True
    added: tuple[Path, ...] = ()
    """More folders that count as workspace."""
    protected: tuple[Path, ...] = ()
    """Inside the workspace, but read-only."""
    protected_globs: tuple[str, ...] = ()
    hidden: tuple[Path, ...] = ()
    """Never seen, even where they lie inside the workspace."""
    readable: tuple[Path, ...] = ()
    """Readable wherever they lie: saved output."""
    skills: tuple[Path, ...] = ()
    """The user's skills and plugins. They are readable wherever they lie, but for their secrets."""
    git_dirs: tuple[Path, ...] = ()
    """Read-only in the sandbox, and closed to the file tools because of their credentials."""
    opened: tuple[str, ...] = ()
    """Globs of files that are named like secrets, and that the user has opened on purpose."""
    linked_secrets: set[Path] = field(default_factory=set)
    linked_protected: set[Path] = field(default_factory=set)
    """These two hold whatever the paths' own names. The survey fills them before the first call."""

    @property
    def roots(self) -> tuple[Path, ...]:
        return (self.root, *self.added)

    def zone(self, path: Path) -> Zone:
        if _within(path, self.readable):
            return Zone.READ_ONLY
        if _within(path, self.skills):
            is_private = is_secret_name(path.name) or ".git" in map(str.lower, path.parts)
            return Zone.OUTSIDE if is_private else Zone.READ_ONLY
        root = next((root for root in self.roots if path.is_relative_to(root)), None)
        if root is None or _within(path, self.hidden):
            return Zone.OUTSIDE
        parts = path.relative_to(root).parts
        # A case-insensitive file system opens `.git` by the name `.GIT`.
        if ".git" in map(str.lower, parts) or _within(path, self.git_dirs):
            return Zone.GIT
        by_name = parts and is_secret_name(path.name) and DEPENDENCY_FOLDERS.isdisjoint(parts)
        if (by_name or path in self.linked_secrets) and not self._is_opened(path):
            return Zone.SECRET
        return Zone.READ_ONLY if self.is_read_only(path) else Zone.WRITABLE

    def is_open(self, path: Path) -> bool:
        """Whether the boundary lets `path` be read in every mode."""
        return self.zone(path) in (Zone.WRITABLE, Zone.READ_ONLY)

    def is_read_only(self, path: Path) -> bool:
        locked = (*self.protected, *self.readable, *self.skills)
        is_protected = bool(self.protected_globs) and self.protects(path)
        return not self.writable or _within(path, locked) or is_protected

    def protects(self, path: Path) -> bool:
        """Installing a package must not count as adding tests, so those folders must be named."""
        packages = DEPENDENCY_FOLDERS.intersection(path.parts[len(self.root.parts) :])
        return not self.linked_protected.isdisjoint((path, *path.parents)) or any(
            matches(glob, path, self.roots, any_case=True)
            for glob in self.protected_globs
            if not packages or any(folder in glob for folder in packages)
        )

    def _is_opened(self, path: Path) -> bool:
        # A rule for a whole folder is not about the secrets that happen to lie in it.
        return any(
            matches(glob, path, self.roots) and names_the_file(glob, path) for glob in self.opened
        )


def _within(path: Path, folders: tuple[Path, ...]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)
