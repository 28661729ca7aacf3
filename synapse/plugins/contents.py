"""Reading a plugin's files, and computing the one hash that covers them all."""

import hashlib
import json
import os
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from synapse.workspace.files import open_file

MAX_FILES = 2000
MAX_BYTES = 32 * 2**20
MAX_DEPTH = 16

_IGNORED_IN_SOURCE = (".git", "__pycache__", ".DS_Store")


class File(NamedTuple):
    """The contents of one of a plugin's files."""

    data: bytes
    is_executable: bool


def read(folder: Path, *, is_source: bool) -> dict[str, File]:
    """Read a plugin's files, by relative path.

    A source folder's `.git` and caches are skipped. Nothing in an installed copy is, since
    anything there could run. Raise `ValueError` for a link, a special file, or too much data.
    """
    ignored = _IGNORED_IN_SOURCE if is_source else ()
    files: dict[str, File] = {}
    remaining_bytes = MAX_BYTES
    for path in _walk(folder, ignored, depth=0):
        name = str(path.relative_to(folder))
        mode = path.lstat().st_mode
        if not stat.S_ISREG(mode):
            raise ValueError(f"{name} is a link or a special file, which a hash cannot pin")
        with open_file(path) as file:
            data = file.read(remaining_bytes + 1)
        files[name] = File(data, is_executable=bool(mode & stat.S_IXUSR))
        remaining_bytes -= len(data)
        if remaining_bytes < 0 or len(files) > MAX_FILES:
            raise ValueError(f"it has over {MAX_FILES:,} files, or over 32 MiB")
    return files


def digest(files: Mapping[str, File]) -> str:
    """Return a SHA-256 of the names, executable bits and contents of `files`."""
    listing = [
        [name, file.is_executable, hashlib.sha256(file.data).hexdigest()]
        for name, file in sorted(files.items())
    ]
    return hashlib.sha256(json.dumps(listing).encode()).hexdigest()


def _walk(folder: Path, ignored: tuple[str, ...], depth: int) -> Iterator[Path]:
    """Yield everything below `folder` except the folders themselves. Links are not followed."""
    if depth > MAX_DEPTH:
        raise ValueError(f"its folders are nested more than {MAX_DEPTH} deep")
    for name in sorted(os.listdir(folder)):
        if name in ignored:
            continue
        path = folder / name
        if path.is_dir() and not path.is_symlink():
            yield from _walk(path, ignored, depth + 1)
        else:
            yield path
