"""Guards the paths that a mount cannot protect: missing ones, and links.

A `.git`, a `.synapse` or a hook that a command creates would be trusted by the host afterwards.
"""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from synapse.policy.boundary import Boundary, Zone
from synapse.workspace.files import open_file, write_file

_GUARDED_ROOT_ENTRIES = (".git", ".synapse")
_WHICH_REPOSITORIES_STAY = (
    ". A new repository stays only in /tmp, or in an ignored folder"
    " if it has no hooks, links or unusual settings"
)


class Tripwire:
    """Detects and undoes a command's changes to guarded paths that were missing or were links.

    `repositories` are the `.git` entries that existed before any command ran.
    """

    def __init__(self, boundary: Boundary, repositories: frozenset[Path]) -> None:
        self._known_repositories = repositories
        self._boundary = boundary
        paths = {root / name for root in boundary.roots for name in _GUARDED_ROOT_ENTRIES}
        paths |= repositories
        paths |= {path for path in boundary.protected if boundary.zone(path) is not Zone.GIT}
        self._expected = {
            path: _link_target(path) for path in paths if _link_target(path) or not path.exists()
        }
        """The target that each guarded link must keep, or None for a path that must not exist."""

    def allow(self, path: Path) -> None:
        """Stop guarding `path`."""
        self._expected.pop(path, None)

    def undo_changes(self, repositories: Iterable[Path] = ()) -> list[str]:
        """Undo the changes to guarded paths, and return a refusal message for each new entry.

        A new entry is renamed, so that it is harmless but not lost, and a changed link is
        restored. `repositories` are the `.git` entries that exist now. New ones are renamed too.
        """
        expected: dict[Path, str | None] = {}
        for path in set(repositories) - self._known_repositories:
            if not self._is_user_worktree(path):
                expected[path] = None
        expected |= self._expected

        refusals = []
        for path, target in sorted(expected.items()):
            if target is not None and _link_target(path) == target:
                continue
            if os.path.lexists(path):
                new_path = _quarantine(path)
                refusal = f"commands may not create {path.name}; it is now {new_path}"
                if path not in self._expected:
                    refusal += _WHICH_REPOSITORIES_STAY
                refusals.append(refusal)
            if target is not None:
                with suppress(FileNotFoundError):  # The link's folder is gone.
                    path.symlink_to(target)
        return refusals

    def _is_user_worktree(self, git_entry: Path) -> bool:
        """Return whether a new `.git` file belongs to a worktree that the user added meanwhile.

        The proof is the worktree's record in the git directory, where no command can write.
        """
        with suppress(OSError), open_file(git_entry) as file:
            match = re.fullmatch(rb"gitdir: (/[^\0\n]*)\n", file.read(4096))
            if match is None:
                return False
            record = Path(os.fsdecode(match[1]))
            worktrees = record.parent
            if worktrees.name == "worktrees" and worktrees.parent in self._boundary.git_dirs:
                return (record / "gitdir").read_bytes().rstrip(b"\n") == os.fsencode(git_entry)
        return False


def set_aside_remotes(parts: Iterable[Path]) -> list[str]:
    """Rename the entries that make repositories of unsafe remotes, and return the refusals."""
    return [
        "a clone's remote may not get hooks, links or unusual settings;"
        f" {path} is now {_quarantine(path)}. Use a new repository in /tmp instead"
        for path in sorted(parts)
        if os.path.lexists(path)
    ]


def _quarantine(path: Path) -> Path:
    """Give `path` a name that nothing trusts, and return the new path."""
    new_path = path.with_name(f"{path.name}.refused-{os.urandom(4).hex()}")
    if not os.access(path.parent, os.W_OK):  # The command may also have locked the folder.
        path.parent.chmod(path.parent.stat().st_mode | 0o700)
    path.rename(new_path)
    with suppress(OSError):  # Keep it out of commits.
        write_file(new_path / ".gitignore", b"*\n")
    return new_path


def _link_target(path: Path) -> str | None:
    return os.readlink(path) if path.is_symlink() else None
