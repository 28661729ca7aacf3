"""Opens files by their real paths, and follows no link on the way.

Policy decides on a resolved path. If a background job then swaps part of that path for a
link, opening it fails here instead of reaching somewhere that was never decided on.
"""

import errno
import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from io import BufferedReader
from pathlib import Path

from synapse.store.files import give_to_owner, replace_file

# O_PATH passes through folders that may be entered but not listed.
_FOLDER = os.O_DIRECTORY | os.O_NOFOLLOW | getattr(os, "O_PATH", os.O_RDONLY)


def real(path: Path | str) -> Path:
    """`path` with every link resolved, dangling ones too. A loop is left for opening to refuse."""
    return Path(os.path.realpath(path))


def links_out_of(root: Path, path: Path) -> bool:
    """Whether a link inside `root`, which a repository may have brought, takes `path` outside."""
    return not real(path).is_relative_to(root) and passes_through(path, [root])


def passes_through(path: Path, roots: Sequence[Path], but: Sequence[Path] = ()) -> bool:
    """Whether any link on the way to `path` lies in one of `roots`, and not in one of `but`."""
    links: set[Path] = set()
    waiting = [path]
    while waiting:
        way = waiting.pop()
        for link in {real(part.parent) / part.name for part in (way, *way.parents)} - links:
            if os.path.islink(link):
                links.add(link)
                waiting.append(link.parent / link.readlink())
    inside = (link for link in links if any(map(link.is_relative_to, roots)))
    return any(not any(map(link.is_relative_to, but)) for link in inside)


def open_file(path: Path) -> BufferedReader:
    """Open a regular file for reading."""
    with parent_of(path) as folder:
        # Without O_NONBLOCK, opening a named pipe would wait for a writer.
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        descriptor = os.open(path.name or ".", flags, dir_fd=folder)
    mode = os.fstat(descriptor).st_mode
    if stat.S_ISREG(mode):
        return open(descriptor, "rb")
    os.close(descriptor)
    if stat.S_ISDIR(mode):
        raise IsADirectoryError(errno.EISDIR, "Is a directory", str(path))
    raise OSError(errno.EINVAL, "Not a regular file", str(path))


def write_file(path: Path, data: bytes, mode: int = 0o666) -> None:
    """Replace or create a file atomically, with any missing folders. `mode` is for a new one."""
    with parent_of(path, create=True) as folder:
        replace_file(folder, path.name, data, mode=mode)


def make_folder(path: Path) -> None:
    with parent_of(path / "file", create=True):
        return


@contextmanager
def parent_of(path: Path, *, create: bool = False) -> Iterator[int]:
    """The folder that holds `path`, as a descriptor."""
    folder = os.open("/", _FOLDER)
    try:
        for name in path.parts[1:-1]:
            try:
                child = os.open(name, _FOLDER, dir_fd=folder)
            except FileNotFoundError:
                if not create:
                    raise
                child = _make_folder(folder, name)
            os.close(folder)
            folder = child
        yield folder
    finally:
        os.close(folder)


def _make_folder(parent: int, name: str) -> int:
    with suppress(FileExistsError):  # Another process was quicker.
        os.mkdir(name, dir_fd=parent)
    folder = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    if os.geteuid() == 0:
        give_to_owner(folder, os.fstat(parent))
    return folder


def walk(tops: Iterable[Path], closed: Iterable[Path] = ()) -> Iterator[os.DirEntry[str]]:
    """Every entry below `tops`, parents first. Links, `.git` and `closed` are not entered."""
    folders, skipped = list(map(str, tops)), set(map(str, closed))
    while folders:
        try:
            with os.scandir(folders.pop()) as entries:
                for entry in entries:
                    yield entry
                    is_folder = entry.is_dir(follow_symlinks=False)
                    if is_folder and entry.name != ".git" and entry.path not in skipped:
                        folders.append(entry.path)
        except OSError:
            continue


def path_of(root: Path, name: str) -> Path:
    """A name in an added directory starts with `..`."""
    return Path(os.path.normpath(root / name))
