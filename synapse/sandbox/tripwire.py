"""Guards the names that a mount cannot: missing ones, and links.

A `.git`, a `.synapse` or a hook that a command makes would be trusted by the host afterwards.
"""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from synapse.policy.boundary import Boundary, Zone
from synapse.workspace.files import open_file, write_file

_AT_THE_ROOT = (".git", ".synapse")


class Tripwire:
    def __init__(self, boundary: Boundary, repositories: frozenset[Path]) -> None:
        """`repositories` are the `.git` entries that were there before any command ran."""
        self._repositories = repositories
        self._boundary = boundary
        paths = {root / name for root in boundary.roots for name in _AT_THE_ROOT} | repositories
        paths |= {path for path in boundary.protected if boundary.zone(path) is not Zone.GIT}
        self._links = {path: _link(path) for path in paths if _link(path) or not path.exists()}

    def admit(self, path: Path) -> None:
        self._links.pop(path, None)

    def sweep(self, repositories: Iterable[Path] = ()) -> list[str]:
        """Rename what appeared, so that it is harmless but not lost, and say so."""
        refusals = []
        watched = (
            dict.fromkeys(
                p for p in set(repositories) - self._repositories if not self._is_worktree(p)
            )
            | self._links
        )
        for path, link in sorted(watched.items()):
            if link is not None and _link(path) == link:
                continue
            if os.path.lexists(path):
                aside = _set_aside(path)
                refusals.append(f"commands may not create {path.name}; it is now {aside}")
            if link is not None:
                with suppress(FileNotFoundError):  # Its folder is gone.
                    path.symlink_to(link)
        return refusals

    def _is_worktree(self, entry: Path) -> bool:
        """Whether the user added it meanwhile: its record is where no command can write."""
        with suppress(OSError), open_file(entry) as file:
            pointer = re.fullmatch(rb"gitdir: (/[^\0\n]*)\n", file.read(4096))
            record = Path(os.fsdecode(pointer[1]) if pointer else "")
            if (
                record.parent.name == "worktrees"
                and record.parent.parent in self._boundary.git_dirs
            ):
                return (record / "gitdir").read_bytes().rstrip(b"\n") == os.fsencode(entry)
        return False


def _set_aside(path: Path) -> Path:
    aside = path.with_name(f"{path.name}.refused-{os.urandom(4).hex()}")
    if not os.access(path.parent, os.W_OK):  # The command that made it can also lock its folder.
        path.parent.chmod(path.parent.stat().st_mode | 0o700)
    path.rename(aside)
    with suppress(OSError):  # So that it ends up in no commit.
        write_file(aside / ".gitignore", b"*\n")
    return aside


def _link(path: Path) -> str | None:
    return os.readlink(path) if path.is_symlink() else None
