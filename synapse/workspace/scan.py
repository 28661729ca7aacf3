"""Scans a tree for the metadata of its files and folders, so that changes can be detected."""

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
from synapse.workspace.files import open_file, open_parent
from synapse.workspace.git import Git

IGNORE_FILE = ".gitignore"


class FileStamp(NamedTuple):
    """File metadata that changes with every write, since no program can set `changed_ns`."""

    mode: int
    size: int
    inode: int
    changed_ns: int


class FileIdentity(NamedTuple):
    """File metadata that survives a rename, by which a moved file can be recognized."""

    inode: int
    modified_ns: int

    @classmethod
    def of(cls, path: Path) -> "FileIdentity":
        """Return the metadata of `path`, or zeros if it cannot be read."""
        with suppress(OSError):
            status = path.lstat()
            return cls(status.st_ino, status.st_mtime_ns)
        return cls(0, 0)


class ExemptPaths(Frozen):
    """The folders and files that never count as changed by a run."""

    folders: tuple[Path, ...] = ()
    files: frozenset[tuple[int, int]] = frozenset()
    """The device and inode of each file."""


@dataclass
class TreeScan:
    """The state of a tree at one time. Names are relative to the tree's root."""

    entries: dict[str, FileStamp] = field(default_factory=dict)
    """The files and folders that are not ignored."""
    ignored: dict[str, FileIdentity] = field(default_factory=dict)
    """The ignored files and folders, without the contents of those folders."""

    def ignores(self, name: str) -> bool:
        """Return whether `name` is ignored, or is inside an ignored folder."""
        return name in self.ignored or not self.ignored.keys().isdisjoint(parents(name))


def parents(name: str) -> Iterator[str]:
    """Yield the folders above a relative name, innermost first: `a/b` and `a` for `a/b/c`."""
    while name := name.rpartition("/")[0]:
        yield name


async def scan(git: Git, exempt: ExemptPaths, known: Collection[str] = ()) -> TreeScan:
    """Scan the tree at `git.root`, without following links.

    The `known` names are included even if an ignore rule now matches them.
    """
    included = {*known, *await _unignored_files(git, known)}
    included |= _all_parents(included)
    result = TreeScan()
    folders = [""]
    while folders:
        # A folder with no included file may be ignored, or just empty. Only git can tell.
        undecided = await asyncio.to_thread(_walk, git.root, folders, included, exempt, result)
        for name in await git.ignored(list(undecided)):
            result.ignored[name] = FileIdentity.of(git.root / name)
        folders = [name for name in undecided if name not in result.ignored]
        for name in folders:
            result.entries[name] = undecided[name]
    return result


async def _unignored_files(git: Git, known: Collection[str]) -> set[str]:
    """Return the files that git does not ignore, and the ignore files that ignore themselves.

    An ignore file can hide itself along with other files, so it is listed anyway. The exception
    is one in a folder with no other included file, which is how caches hide themselves.
    """
    names = set(await git.files(git.root, f"--exclude=!{IGNORE_FILE}"))
    ignore_files = {name for name in names if name.rpartition("/")[2] == IGNORE_FILE}
    folders_with_files = {"", *_all_parents({*names, *known} - ignore_files)}
    lone_ignore_files = [
        name for name in ignore_files if posixpath.dirname(name) not in folders_with_files
    ]
    return names - await git.ignored(lone_ignore_files)


def _all_parents(names: Iterable[str]) -> set[str]:
    direct_parents = {name.rpartition("/")[0] for name in names} - {""}
    return direct_parents.union(*(parents(folder) for folder in direct_parents))


def _walk(
    root: Path, folders: list[str], included: set[str], exempt: ExemptPaths, result: TreeScan
) -> dict[str, FileStamp]:
    """Add what is below `folders` to `result`. Return the folders that only git can classify."""
    undecided = {}
    exempt_folders = {str(folder) for folder in exempt.folders}
    pending = list(folders)
    while pending:
        folder = pending.pop()
        prefix = f"{folder}/" if folder else ""
        for entry, status in _list_folder(root / folder):
            name = prefix + entry.name
            mode = status.st_mode
            stamp = FileStamp(mode, status.st_size, status.st_ino, status.st_ctime_ns)
            is_exempt = (
                entry.path in exempt_folders or (status.st_dev, status.st_ino) in exempt.files
            )
            if entry.name == ".git" or is_exempt or not _is_file_folder_or_link(mode):
                result.ignored[name] = FileIdentity(status.st_ino, status.st_mtime_ns)
            elif name in included:
                result.entries[name] = stamp
                if stat.S_ISDIR(mode):
                    pending.append(name)
            elif stat.S_ISDIR(mode):
                undecided[name] = stamp
            else:
                result.ignored[name] = FileIdentity(status.st_ino, status.st_mtime_ns)
    return undecided


def _list_folder(folder: Path) -> Iterator[tuple[os.DirEntry[str], os.stat_result]]:
    with (
        suppress(FileNotFoundError, NotADirectoryError, PermissionError),
        os.scandir(folder) as entries,
    ):
        for entry in entries:
            try:
                yield entry, entry.stat(follow_symlinks=False)
            except FileNotFoundError:
                continue


def _is_file_folder_or_link(mode: int) -> bool:
    return stat.S_ISREG(mode) or stat.S_ISDIR(mode) or stat.S_ISLNK(mode)


def version_of(
    path: Path, algorithm: str, checkpoints: CheckpointStore | None = None
) -> Version | None:
    """Return the mode and blob id of what is at `path` now, or None if nothing is.

    No link is followed. With `checkpoints`, the contents are also stored there.
    """
    make_blob = checkpoints.add_blob if checkpoints else blob_id
    try:
        with open_parent(path) as folder:
            mode = os.stat(path.name, dir_fd=folder, follow_symlinks=False).st_mode
            if stat.S_ISLNK(mode):
                target = os.fsencode(os.readlink(path.name, dir_fd=folder))
                return Version(mode, make_blob(BytesIO(target), len(target), algorithm))
    except OSError:
        return None
    try:
        with open_file(path) as file:
            return Version(mode, make_blob(file, os.fstat(file.fileno()).st_size, algorithm))
    except OSError:  # A folder, or an unreadable file.
        return Version(mode)
