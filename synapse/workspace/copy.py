"""A private copy of the workspace, for a run that must leave the real one alone.

The copy of `/a/b` is `PREFIX/a/b`. The file tools work there, and a sandbox shows it at `/a/b`.
"""

import os
import shutil
import stat
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import field
from fnmatch import fnmatchcase
from itertools import chain
from pathlib import Path

from synapse.core.frozen import Frozen
from synapse.store.files import make_private_folder
from synapse.workspace.files import real, walk

# Something ignored that is within these is copied, so that builds can write to it.
_MOST_BYTES = 64 * 2**20
_MOST_FILES = 2000


class WorkspaceCopy(Frozen):
    prefix: Path
    roots: tuple[Path, ...]
    """The originals."""
    shared_paths: list[Path] = field(default_factory=list)
    """Large ignored files and folders. The copy holds an empty stand-in for each."""

    def path_for(self, path: Path) -> Path:
        """Where the copy of `path` is, or `path` itself if it lies outside the workspace."""
        is_copied = any(map(path.is_relative_to, self.roots))
        if not is_copied or path.is_relative_to(self.prefix):
            return path
        return self.prefix / path.relative_to(path.anchor)

    def make(
        self,
        ignored: Collection[Path],
        closed: Collection[Path],
        guarded: Iterable[Path],
        left_out: tuple[str, ...],
    ) -> None:
        """`closed` folders are left out, as is any path that a glob of `left_out` names.

        What holds a `guarded` path is never lent whole.
        """
        holders = {folder for path in guarded for folder in (path, *path.parents)}
        for root in self.roots:
            make_private_folder(self.path_for(root).parent)
            folders, made = [(root, False)], []
            while folders:
                folder, is_ignored = folders.pop()
                self.path_for(folder).mkdir()
                made.append(folder)
                for path in _children(folder):
                    is_spare = is_ignored or path in ignored
                    if path in closed or any(fnmatchcase(str(path), glob) for glob in left_out):
                        continue
                    if path.name == ".git":
                        self._refer_to(path)
                    elif is_spare and path not in holders and _is_large(path):
                        self.shared_paths.append(path)
                        (Path.mkdir if path.is_dir() else Path.touch)(self.path_for(path))
                    elif path.is_dir() and not path.is_symlink():
                        folders.append((path, is_spare))
                    else:
                        self._copy_file(path)
            for folder in reversed(made):
                self._copy_attributes(folder)

    def _copy_file(self, path: Path) -> None:
        if path.is_symlink() or path.is_file():
            # What we may not read, or what has just gone, the agent could not have either.
            with suppress(PermissionError, FileNotFoundError):
                shutil.copyfile(path, self.path_for(path), follow_symlinks=False)
                self._copy_attributes(path)

    def _copy_attributes(self, path: Path) -> None:
        if os.geteuid() == 0:
            status = path.lstat()
            with suppress(OSError):
                os.lchown(self.path_for(path), status.st_uid, status.st_gid)
        shutil.copystat(path, self.path_for(path), follow_symlinks=False)

    def _refer_to(self, git: Path) -> None:
        """A stand-in that git on the host reads through. A sandbox mounts the real one over it."""
        twin = self.path_for(git)
        if git.is_symlink():
            twin.symlink_to(git.readlink() if real(git).is_relative_to(git.parent) else real(git))
        elif git.is_dir():
            twin.mkdir()
            for part in _children(git):
                if part.name == "HEAD":  # git refuses a link here.
                    self._copy_file(part)
                else:
                    (twin / part.name).symlink_to(part)
        elif git.is_file():
            target = os.fsdecode(git.read_bytes()).removeprefix("gitdir:").strip()
            twin.write_bytes(os.fsencode(f"gitdir: {os.path.join(git.parent, target)}\n"))


def _children(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except PermissionError:
        return []


def _is_large(path: Path) -> bool:
    status = path.lstat()
    below = walk([path]) if stat.S_ISDIR(status.st_mode) else ()
    size = 0
    for number, each in enumerate(chain([status], (e.stat(follow_symlinks=False) for e in below))):
        size += each.st_size
        if number > _MOST_FILES or size > _MOST_BYTES:
            return True
    return False
