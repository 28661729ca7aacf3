"""Keeps long text out of the model's window: it gets both ends, and a file holds the whole."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from synapse.core.redaction import Redactor
from synapse.core.text import decode, without_colour
from synapse.store.files import give_to_owner, temporary_name
from synapse.store.spool import CHUNK, Spool

MAX_SHOWN = 32_000
"""Bytes of one tool result that the model is given."""
MAX_SAVED = 256 * 2**20
"""Bytes of one output that are saved, so that an endless one cannot fill the disk."""

_HEAD = 6_000
_TAIL = 10_000


class Outputs:
    """A run's folder of saved output, which the agent can read and search."""

    def __init__(self, folder: Path, redact: Redactor, journal: str = "running") -> None:
        self.folder = folder
        self.redact = redact
        self._journal = folder.with_name(f"{journal}.txt")
        """What the running command has printed so far, so that a kill loses none of it."""

    def bound(self, text: str | Spool, name: str, limit: int = MAX_SHOWN) -> str:
        """`text` redacted and, if it is over `limit` bytes, saved and shortened."""
        if isinstance(text, Spool):
            pieces = text.text()
        elif len(text.encode(errors="replace")) > limit:
            pieces = (text[start : start + CHUNK] for start in range(0, len(text), CHUNK))
        else:
            return self.redact(text)
        capture = Capture(self, name, limit)
        for piece in pieces:
            capture.write(piece.encode(errors="replace"))
        return capture.close()

    def salvage(self) -> str:
        """What a command had printed when it was cut short, in this run or the one before."""
        try:
            with self._journal.open("rb") as file:
                self._journal.unlink()
                capture = Capture(self, "output")
                while chunk := file.read(CHUNK):
                    capture.write(chunk)
        except OSError:
            return ""
        return without_colour(capture.close())

    def create(self, *, journal: bool) -> tuple[Path, BinaryIO]:
        path = self._journal if journal else self.folder.with_name(temporary_name())
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        give_to_owner(descriptor, self.folder.stat())
        return path, open(descriptor, "wb")

    def publish(self, path: Path, name: str) -> Path:
        """Move a finished file to where the agent can read it."""
        number = len(os.listdir(self.folder)) + 1
        while (target := self.folder / f"{name}-{number}.txt").exists():
            number += 1
        return path.rename(target)


class Feed:
    """The output of a command that is still running, for a reader who looks in now and then."""

    def __init__(self, outputs: Outputs) -> None:
        self._outputs = outputs
        self._unread = Capture(outputs, "job")
        self._lock = threading.Lock()  # Docker's output is read in a thread.

    def write(self, chunk: bytes) -> None:
        with self._lock:
            self._unread.write(chunk)

    def take(self) -> str:
        """What has come since the last time."""
        with self._lock:
            unread, self._unread = self._unread, Capture(self._outputs, "job")
        return without_colour(unread.close())


class Capture:
    """Takes a stream of any length in constant memory."""

    def __init__(
        self,
        outputs: Outputs,
        name: str,
        limit: int = _HEAD + _TAIL,
        echo: Callable[[bytes], None] | None = None,
        *,
        journal: bool = False,
    ) -> None:
        """With `journal`, `Outputs.salvage` gets what was written if this is never closed."""
        self._journal = journal
        self._echo = echo
        self._outputs = outputs
        self._name = name
        self._limit = limit
        self._pending = b""
        self._head = b""
        self._tail = b""
        self._size = 0
        self._saved: tuple[Path, BinaryIO] | None = None

    def write(self, chunk: bytes) -> None:
        # Hold back what the next chunk could make a secret of.
        data = self._outputs.redact.in_bytes(self._pending + chunk)
        ready = len(data) - self._outputs.redact.unfinished(data)
        self._pending = data[ready:]
        self._keep(data[:ready])

    def close(self) -> str:
        """The text to show: all of it, or its ends around a note that says where the rest is."""
        self._keep(self._pending)
        if self._saved is None:
            return ""
        path, file = self._saved
        file.close()
        if self._size <= self._limit:
            path.unlink()
            return decode(self._head)
        path = self._outputs.publish(path, self._name)
        extent = "all of it is" if self._size <= MAX_SAVED else f"the first {MAX_SAVED:,} are"
        note = f"[… {self._size:,} bytes in all; {extent} in {path}. Use grep or read_file on it …]"
        head = self._head[: min(_HEAD, self._limit // 3)]
        return f"{decode(head)}\n{note}\n{decode(self._tail[len(head) - self._limit :])}"

    def abandon(self) -> None:
        with suppress(OSError):
            self._keep(self._pending)
            if self._saved:
                self._saved[1].close()

    def _keep(self, data: bytes) -> None:
        if self._echo:
            self._echo(data)
        elif data:
            self._saved = self._saved or self._outputs.create(journal=self._journal)
            self._saved[1].write(data[: max(0, MAX_SAVED - self._size)])
            self._saved[1].flush()
            self._head += data[: self._limit - len(self._head)]
            self._tail = (self._tail + data)[-_TAIL:]
            self._size += len(data)
