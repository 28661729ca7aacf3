"""A session's checkpoints: lists of edits, and the contents that those name.

Only files that changed are kept, each once, under the id that git would give it.
"""

import hashlib
import json
import os
import re
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from synapse.core.errors import SynapseError
from synapse.core.messages import Json
from synapse.core.result import Kind
from synapse.store.files import make_private_folder, opened_folder, replace_file, temporary_name

CHECKPOINT_VERSION = 1

_LEAST_CHARGE = 4 * 2**20
"""What each session counts for at least, which bounds their number too."""


class Version(NamedTuple):
    """A file, link or folder at one time. `blob` is empty for a folder, or if it is not known."""

    mode: int
    blob: str = ""

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def git_mode(self) -> int:
        if stat.S_ISLNK(self.mode):
            return stat.S_IFLNK
        return stat.S_IFREG | (0o755 if self.mode & stat.S_IXUSR else 0o644)


class Edit(NamedTuple):
    before: Version | None
    after: Version | None

    @property
    def files(self) -> tuple[Version | None, Version | None]:
        """Both sides as git sees them: without folders, and with no permission but to execute."""
        before, after = (
            Version(side.git_mode, side.blob) if side and not side.is_folder else None
            for side in self
        )
        return before, after

    @property
    def kind(self) -> Kind | None:
        before, after = self.files
        if before == after:
            return None
        return "modified" if before and after else "added" if after else "deleted"


Edits = Mapping[str, Edit]
"""By path, from the workspace's root."""


def compose(steps: Iterable[Edits]) -> tuple[dict[str, Edit], set[str]]:
    """What the steps come to, and the paths that someone else changed between two of them.

    Of such a path, only the steps after that count.
    """
    total: dict[str, Edit] = {}
    shared = set()
    for step in steps:
        for name, edit in step.items():
            earlier = total.get(name)
            if earlier and earlier.after == edit.before:
                edit = Edit(earlier.before, edit.after)
            elif earlier and earlier.before != earlier.after:
                shared.add(name)
            total[name] = edit
    net = {name: edit for name, edit in total.items() if edit.before != edit.after}
    return net, shared & net.keys()


def blob_id(source: BinaryIO, size: int, algorithm: str, copy: BinaryIO | None = None) -> str:
    """Empty if the file has shrunk meanwhile."""
    digest = hashlib.new(algorithm, b"blob %d\0" % size)
    while size and (chunk := source.read(min(size, 2**20))):
        size -= len(chunk)
        digest.update(chunk)
        if copy:
            copy.write(chunk)
    return "" if size else digest.hexdigest()


def algorithm_of(blob: str) -> str:
    return "sha256" if len(blob) == 64 else "sha1"


class CheckpointStore:
    """One session's. Whoever writes to it holds that session's lock."""

    def __init__(self, folder: Path, limit: int) -> None:
        self.folder = folder
        self._limit = limit
        self._used: int | None = None

    @property
    def room(self) -> int:
        if self._used is None:
            self._used = _size(self.folder)
        return self._limit - self._used

    def path(self, blob: str) -> Path:
        return self.folder / "blobs" / blob

    def has(self, blob: str) -> bool:
        return bool(blob) and self.path(blob).is_file()

    def keep(self, source: BinaryIO, size: int, algorithm: str) -> str:
        """The id of these contents, which are stored if there is room."""
        if size > (room := self.room):
            return blob_id(source, size, algorithm)
        with self._writing():
            make_private_folder(self.folder / "blobs")
            temporary = self.path(temporary_name())
            with open(os.open(temporary, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as copy:
                blob = blob_id(source, size, algorithm, copy)
            if blob and not self.has(blob):
                self._used = self._limit - room + size
                temporary.rename(self.path(blob))
            else:
                temporary.unlink()
        return blob

    def is_whole(self, blob: str) -> bool:
        """Blobs are not synced, so a power cut can leave one that is not what its name says."""
        if not self.has(blob):
            return False
        with self.path(blob).open("rb") as file:
            return blob_id(file, os.fstat(file.fileno()).st_size, algorithm_of(blob)) == blob

    def save(self, name: str, document: Json) -> None:
        data = json.dumps({"version": CHECKPOINT_VERSION, **document}).encode()
        with self._writing():
            make_private_folder(self.folder)
            with opened_folder(self.folder) as folder:
                replace_file(folder, self.file(name).name, data, mode=0o600)

    def load(self, name: str) -> Json | None:
        try:
            document: Json = json.loads(self.file(name).read_bytes())
            if document["version"] == CHECKPOINT_VERSION:
                return document
        except FileNotFoundError:
            return None
        except (ValueError, KeyError, TypeError):
            pass
        raise SynapseError(
            "checkpoint_failed",
            f"The checkpoint {self.file(name)} is damaged, or from a later Synapse.",
            hint="Upgrade Synapse, or remove that file to go on without it.",
        )

    def file(self, name: str) -> Path:
        return self.folder / f"{Path(name).name}.json"

    def save_edits(self, name: str, edits: Edits) -> None:
        self.save(name, {"edits": edits})

    def load_edits(self, name: str) -> Edits | None:
        if (document := self.load(name)) is None:
            return None
        return {
            path: Edit(*(side and Version(*side) for side in sides))
            for path, sides in document["edits"].items()
        }

    def tidy(self) -> None:
        """Remove the contents that no checkpoint names, and the folder if that is all of it."""
        texts = [file.read_text("ascii", "replace") for file in self.folder.glob("*.json")]
        named = {blob for text in texts for blob in re.findall('"([0-9a-f]{40,64})"', text)}
        for path in (*self.folder.glob("blobs/*"), *self.folder.glob("*.tmp")):
            if path.name not in named:
                path.unlink()
        self._used = None
        if not texts:
            shutil.rmtree(self.folder, ignore_errors=True)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise SynapseError(
                "checkpoint_failed",
                f"Cannot write a checkpoint in {self.folder}: {error.strerror}.",
                hint="Free some space there, or set SYNAPSE_DATA_DIR to another directory.",
            ) from error


def prune(folder: Path, limit: int, is_in_use: Callable[[str], bool]) -> None:
    """Remove the checkpoints of the sessions that were used longest ago, until the rest fit."""
    ages = {}
    for vault in folder.iterdir():
        with suppress(FileNotFoundError):  # Another run prunes too.
            ages[vault] = vault.stat().st_mtime_ns
    for vault in sorted(ages, key=ages.__getitem__, reverse=True):
        limit -= max(_LEAST_CHARGE, _size(vault))
        if limit < 0 and not is_in_use(vault.name):
            shutil.rmtree(vault, ignore_errors=True)


def _size(vault: Path) -> int:
    total = 0
    for folder in (vault, vault / "blobs"):
        with suppress(OSError), os.scandir(folder) as entries:
            total += sum(entry.stat().st_size for entry in entries if entry.is_file())
    return total
