"""A plugin's files, and the one hash that stands for them all."""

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

_LITTER = (".git", "__pycache__", ".DS_Store")


class File(NamedTuple):
    data: bytes
    is_executable: bool


def read(folder: Path, *, is_source: bool) -> dict[str, File]:
    """Raises ValueError. An installed copy has no litter: anything in it could run."""
    files, room = dict[str, File](), MAX_BYTES
    for path in _paths(folder, _LITTER if is_source else (), 0):
        name = str(path.relative_to(folder))
        if not stat.S_ISREG(mode := path.lstat().st_mode):
            raise ValueError(f"{name} is a link or a special file, which a hash cannot pin")
        with open_file(path) as file:
            files[name] = File(file.read(room + 1), bool(mode & stat.S_IXUSR))
        if (room := room - len(files[name].data)) < 0 or len(files) > MAX_FILES:
            raise ValueError(f"it has over {MAX_FILES:,} files, or over 32 MiB")
    return files


def digest(files: Mapping[str, File]) -> str:
    listing = [
        [name, file.is_executable, hashlib.sha256(file.data).hexdigest()]
        for name, file in sorted(files.items())
    ]
    return hashlib.sha256(json.dumps(listing).encode()).hexdigest()


def _paths(folder: Path, skipped: tuple[str, ...], depth: int) -> Iterator[Path]:
    if depth > MAX_DEPTH:
        raise ValueError(f"its folders are nested more than {MAX_DEPTH} deep")
    for path in (folder / name for name in sorted(os.listdir(folder)) if name not in skipped):
        is_folder = path.is_dir() and not path.is_symlink()
        yield from _paths(path, skipped, depth + 1) if is_folder else [path]
