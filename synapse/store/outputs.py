"""Keeping long output out of the model's context window.

The model gets the start and the end of the output, and the path of a file that holds all of it.
"""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from synapse.core.redaction import Redactor
from synapse.core.text import decode, without_colour
from synapse.store.files import copy_owner, temporary_name
from synapse.store.spool import CHUNK, Spool

MAX_SHOWN = 32_000
"""The most bytes of one tool result that the model is given."""
MAX_SAVED = 256 * 2**20
"""The most bytes of one output that are saved, so that an endless one cannot fill the disk."""

_HEAD_BYTES = 6_000
_TAIL_BYTES = 10_000


class Outputs:
    """A run's folder of saved output, which the agent can read and search."""

    def __init__(self, folder: Path, redact: Redactor, journal: str = "running") -> None:
        self.folder = folder
        self.redact = redact
        self._journal = folder.with_name(f"{journal}.txt")
        """The file with the running command's output so far, so that a kill loses none of it."""

    def fit_to_limit(self, text: str | Spool, name: str, limit: int = MAX_SHOWN) -> str:
        """Redact `text` and, if it is over `limit` bytes, save it and return a shortened form."""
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

    def recover_partial_output(self) -> str:
        """Return the output of a command that was interrupted, in this run or the one before."""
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
        """Create a file for output, out of the agent's sight: the journal or a temporary file."""
        path = self._journal if journal else self.folder.with_name(temporary_name())
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        copy_owner(descriptor, self.folder.stat())
        return path, open(descriptor, "wb")

    def publish(self, path: Path, name: str) -> Path:
        """Move a finished file to where the agent can read it, and return its new path."""
        number = len(os.listdir(self.folder)) + 1
        while True:
            target = self.folder / f"{name}-{number}.txt"
            if not target.exists():
                return path.rename(target)
            number += 1


class OutputFeed:
    """A buffer for the output of a running command, which a reader empties from time to time."""

    def __init__(self, outputs: Outputs) -> None:
        self._outputs = outputs
        self._unread = Capture(outputs, "job")
        self._lock = threading.Lock()  # Docker's output is read in a thread.

    def write(self, chunk: bytes) -> None:
        """Add a chunk of output. Any thread may call this."""
        with self._lock:
            self._unread.write(chunk)

    def take(self) -> str:
        """Return the output that has arrived since the last call."""
        with self._lock:
            unread = self._unread
            self._unread = Capture(self._outputs, "job")
        return without_colour(unread.close())


class Capture:
    """Redacts and saves a stream of any length, keeping only its start and its end in memory.

    With `echo`, the redacted stream is passed to that callback instead of being saved. With
    `journal`, `Outputs.recover_journal` can recover the output if the capture is never closed.
    """

    def __init__(
        self,
        outputs: Outputs,
        name: str,
        limit: int = _HEAD_BYTES + _TAIL_BYTES,
        echo: Callable[[bytes], None] | None = None,
        *,
        journal: bool = False,
    ) -> None:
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
        """Redact and store the next chunk of the stream."""
        redact = self._outputs.redact
        data = redact.redact_bytes(self._pending + chunk)
        # Hold back any bytes that the next chunk could complete into a secret.
        safe_length = len(data) - redact.partial_secret_length(data)
        self._pending = data[safe_length:]
        self._store(data[:safe_length])

    def close(self) -> str:
        """Return the text to show: all of it, or its ends around a note on where the rest is."""
        self._store(self._pending)
        if self._saved is None:
            return ""
        path, file = self._saved
        file.close()
        if self._size <= self._limit:
            path.unlink()
            return decode(self._head)
        path = self._outputs.publish(path, self._name)
        extent = "all of it is"
        if self._size > MAX_SAVED:
            extent = f"the first {MAX_SAVED:,} are"
        note = f"[… {self._size:,} bytes in all; {extent} in {path}. Use grep or read_file on it …]"
        head = self._head[: min(_HEAD_BYTES, self._limit // 3)]
        tail_length = self._limit - len(head)
        tail = self._tail[-tail_length:]
        return f"{decode(head)}\n{note}\n{decode(tail)}"

    def abandon(self) -> None:
        """Close the file without publishing it. A journal stays for `Outputs.recover_journal`."""
        with suppress(OSError):
            self._store(self._pending)
            if self._saved:
                _, file = self._saved
                file.close()

    def _store(self, data: bytes) -> None:
        if self._echo:
            self._echo(data)
        elif data:
            if self._saved is None:
                self._saved = self._outputs.create(journal=self._journal)
            _, file = self._saved
            file.write(data[: max(0, MAX_SAVED - self._size)])
            file.flush()
            self._head += data[: self._limit - len(self._head)]
            self._tail = (self._tail + data)[-_TAIL_BYTES:]
            self._size += len(data)
