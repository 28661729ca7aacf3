"""One look at a tree: every file and folder that git does not ignore, and where the rest lie."""

import asyncio
import os
import posixpath
import stat
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

from synapse.core.frozen import Frozen
from synapse.store.checkpoint_store import CheckpointStore, Version, blob_id
from synapse.workspace.files import open_file, parent_of
from synapse.workspace.git import Git

IGNORE_FILE = ".gitignore"


class Stamp(NamedTuple):
    """Any write changes it, since no program can set `changed_ns`."""

    mode: int
    size: int
    inode: int
    changed_ns: int


class Trace(NamedTuple):
    """What a rename leaves as it is."""

    inode: int
    modified_ns: int

    @classmethod
    def of(cls, path: Path) -> "Trace":
        with suppress(OSError):
            status = path.lstat()
            return cls(status.st_ino, status.st_mtime_ns)
        return cls(0, 0)


class Exempt(Frozen):
    """What is never the run's change."""

    folders: tuple[Path, ...] = ()
    files: frozenset[tuple[int, int]] = frozenset()
    """By device and inode."""


@dataclass
class Scan:
    """Names are relative to the tree's root."""

    entries: dict[str, Stamp] = field(default_factory=dict)
    ignored: dict[str, Trace] = field(default_factory=dict)
    """Of an ignored folder, only the folder."""

    def ignores(self, name: str) -> bool:
        return name in self.ignored or not self.ignored.keys().isdisjoint(parents(name))


def parents(name: str) -> Iterator[str]:
    while name := name.rpartition("/")[0]:
        yield name


async def scan(git: Git, exempt: Exempt, known: Collection[str] = ()) -> Scan:
    """`known` paths count whatever the ignore rules say now. No link is followed."""
    wanted = {*known, *await _unignored(git, known)}
    wanted |= _folders_of(wanted)
    found, folders = Scan(), [""]
    while folders:
        # A folder with no file that counts may be ignored, or just empty. Only git can tell.
        unsure = await asyncio.to_thread(_walk, git.root, folders, wanted, exempt, found)
        found.ignored |= {n: Trace.of(git.root / n) for n in await git.ignored(list(unsure))}
        folders = [name for name in unsure if name not in found.ignored]
        found.entries |= {name: unsure[name] for name in folders}
    return found


async def _unignored(git: Git, known: Collection[str]) -> set[str]:
    """An ignore file can hide itself with what it hides. Only in a cache is that no news."""
    names = set(await git.files(git.root, f"--exclude=!{IGNORE_FILE}"))
    rules = {name for name in names if name.rpartition("/")[2] == IGNORE_FILE}
    inhabited = {"", *_folders_of({*names, *known} - rules)}
    return names - await git.ignored([n for n in rules if posixpath.dirname(n) not in inhabited])


def _folders_of(names: Iterable[str]) -> set[str]:
    nearest = {name.rpartition("/")[0] for name in names} - {""}
    return nearest.union(*map(parents, nearest))


def _walk(
    root: Path, folders: list[str], wanted: set[str], exempt: Exempt, found: Scan
) -> dict[str, Stamp]:
    """Sort what lies below `folders` into `found`. Returns the folders that it cannot."""
    unsure, closed, folders = {}, set(map(str, exempt.folders)), list(folders)
    while folders:
        folder = folders.pop()
        prefix = folder and f"{folder}/"
        for entry, status in _listing(root / folder):
            name, mode = prefix + entry.name, status.st_mode
            stamp = Stamp(mode, status.st_size, status.st_ino, status.st_ctime_ns)
            is_own = entry.path in closed or (status.st_dev, status.st_ino) in exempt.files
            if entry.name == ".git" or is_own or not _is_ordinary(mode):
                found.ignored[name] = Trace(status.st_ino, status.st_mtime_ns)
            elif name in wanted:
                found.entries[name] = stamp
                folders += [name] if stat.S_ISDIR(mode) else []
            elif stat.S_ISDIR(mode):
                unsure[name] = stamp
            else:
                found.ignored[name] = Trace(status.st_ino, status.st_mtime_ns)
    return unsure


def _listing(folder: Path) -> Iterator[tuple[os.DirEntry[str], os.stat_result]]:
    with suppress(FileNotFoundError, NotADirectoryError, PermissionError), os.scandir(folder) as it:
        for entry in it:
            try:
                yield entry, entry.stat(follow_symlinks=False)
            except FileNotFoundError:
                continue


def _is_ordinary(mode: int) -> bool:
    return stat.S_ISREG(mode) or stat.S_ISDIR(mode) or stat.S_ISLNK(mode)


def version_of(
    path: Path, algorithm: str, checkpoints: CheckpointStore | None = None
) -> Version | None:
    """What is at `path` now, reached through no link. With a vault, its contents are kept."""
    read = checkpoints.keep if checkpoints else blob_id
    try:
        with parent_of(path) as folder:
            mode = os.stat(path.name, dir_fd=folder, follow_symlinks=False).st_mode
            if stat.S_ISLNK(mode):
                target = os.fsencode(os.readlink(path.name, dir_fd=folder))
                return Version(mode, read(BytesIO(target), len(target), algorithm))
    except OSError:
        return None
    try:
        with open_file(path) as file:
            return Version(mode, read(file, os.fstat(file.fileno()).st_size, algorithm))
    except OSError:  # A folder, or a file that we may not read.
        return Version(mode)
