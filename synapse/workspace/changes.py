"""Which files a run added, modified or deleted, by whatever means. Ignored files are left out."""

import asyncio
import hashlib
import os
import stat
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from synapse.core.result import Change, Kind
from synapse.policy.boundary import Boundary
from synapse.workspace.files import open_file
from synapse.workspace.git import Git, GitError

_IGNORE_FILE = ".gitignore"
_MAX_HASHED = 4 * 2**20
"""A larger untracked file counts as modified once it is written to, even with the same bytes."""


@dataclass(frozen=True)
class _State:
    mode: int
    size: int
    stamp: tuple[int, int]
    blob: str | None = None


class ChangeTracker:
    def __init__(self, gits: Mapping[Path, Git], boundary: Boundary) -> None:
        self._root = boundary.root
        self._trees = [_Tree(git, boundary) for git in gits.values()]

    async def begin(self) -> None:
        """Note the workspace as it is, unless that is done. A run that only reads never pays."""
        for tree in self._trees:
            await tree.begin()

    async def changed(self) -> dict[Path, Kind]:
        return {path: kind for tree in self._trees for path, kind in await tree.changed()}

    async def changes(self) -> tuple[Change, ...]:
        """A path outside the main root is absolute."""
        found = [Change(self._name(path), kind) for path, kind in (await self.changed()).items()]
        return tuple(sorted(found, key=lambda change: change.path))

    def _name(self, path: Path) -> str:
        name = path.relative_to(self._root) if path.is_relative_to(self._root) else path
        return os.fsencode(name).decode(errors="replace")


class _Tree:
    def __init__(self, git: Git, boundary: Boundary) -> None:
        self._git = git
        self._hidden = boundary.hidden
        self._before: dict[Path, _State] | None = None

    async def begin(self) -> None:
        if self._before is None:
            try:
                blobs = await self._git.clean_blobs()
            except GitError:  # A damaged index only costs us its hashes.
                blobs = {}
            known = dict.fromkeys(await self._files(), None) | {
                self._git.root / name: blob for name, blob in blobs.items()
            }
            self._before = await asyncio.to_thread(self._survey, known)

    async def changed(self) -> list[tuple[Path, Kind]]:
        if self._before is None:
            return []
        found: list[tuple[Path, Kind]] = []
        for path in {*self._before, *await self._files()}:
            before, after = self._before.get(path), _state(path)
            if before and after:
                found += [(path, "modified")] if self._differs(path, before, after) else []
            elif before or after:
                found.append((path, "deleted" if before else "added"))
        return found

    async def _files(self) -> list[Path]:
        """An ignore file can hide itself with what it hides. Only in a cache is that no news."""
        files = await self._git.files(self._git.root, f"--exclude=!{_IGNORE_FILE}")
        folders = {
            path.parent for path in (*files, *(self._before or ())) if path.name != _IGNORE_FILE
        }
        folders |= {parent for folder in folders for parent in folder.parents}
        caches = await self._git.ignored([path for path in files if path.parent not in folders])
        return [
            path
            for path in files
            if path not in caches and not any(map(path.is_relative_to, self._hidden))
        ]

    def _survey(self, known: dict[Path, str | None]) -> dict[Path, _State]:
        states = {}
        for path, blob in known.items():
            if state := _state(path):
                if blob is None and state.size <= _MAX_HASHED:
                    blob = self._blob(path, state)
                states[path] = replace(state, blob=blob)
        return states

    def _differs(self, path: Path, before: _State, after: _State) -> bool:
        if (before.mode, before.size) != (after.mode, after.size):
            return True
        if before.stamp == after.stamp:
            return False
        return before.blob is None or before.blob != self._blob(path, after)

    def _blob(self, path: Path, state: _State) -> str | None:
        """The id that git gives these contents."""
        repository = self._git.repository
        digest = hashlib.new(repository.object_format if repository else "sha1")
        digest.update(b"blob %d\0" % state.size)
        try:
            if stat.S_ISLNK(state.mode):
                digest.update(os.fsencode(os.readlink(path)))
            else:
                with open_file(path) as file:
                    while chunk := file.read(2**20):
                        digest.update(chunk)
        except OSError:
            return None
        return digest.hexdigest()


def _state(path: Path) -> _State | None:
    try:
        status = path.lstat()
    except OSError:
        return None
    if stat.S_ISDIR(status.st_mode):
        return None
    mode = stat.S_IFMT(status.st_mode) | (status.st_mode & stat.S_IXUSR)
    return _State(mode, status.st_size, (status.st_ino, status.st_ctime_ns))
