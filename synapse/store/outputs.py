"""Keeps long text out of the model's window: it gets both ends, and a file holds the whole."""

import itertools
import os
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from synapse.core.redaction import Redactor
from synapse.core.text import decode
from synapse.store.files import give_to_owner

MAX_SHOWN = 32_000
"""Bytes of one tool result that the model is given."""
MAX_SAVED = 256 * 2**20
"""Bytes of one output that are saved, so that an endless one cannot fill the disk."""

_HEAD = 6_000
_TAIL = 10_000


class Outputs:
    """A run's folder of saved output, which the agent can read and search."""

    def __init__(self, folder: Path, redact: Redactor) -> None:
        self.folder = folder
        self.redact = redact
        self._numbers = itertools.count(1)

    def bound(self, text: str, name: str, limit: int = MAX_SHOWN) -> str:
        """`text` redacted and, if it is over `limit` bytes, saved and shortened."""
        data = text.encode(errors="replace")
        if len(data) <= limit:
            return self.redact(text)
        capture = Capture(self, name, limit)
        for start in range(0, len(data), 2**20):
            capture.write(data[start : start + 2**20])
        return capture.close()

    def create(self, name: str) -> tuple[Path, BinaryIO]:
        path = self.folder / f"{name}-{next(self._numbers)}.txt"
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        give_to_owner(descriptor, self.folder.stat())
        return path, open(descriptor, "wb")


class Capture:
    """Takes a stream of any length in constant memory."""

    def __init__(
        self,
        outputs: Outputs,
        name: str,
        limit: int = _HEAD + _TAIL,
        echo: Callable[[bytes], None] | None = None,
    ) -> None:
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
            return decode(self._tail)
        path, file = self._saved
        file.close()
        extent = "all of it is" if self._size <= MAX_SAVED else f"the first {MAX_SAVED:,} are"
        note = f"[… {self._size:,} bytes in all; {extent} in {path}. Use grep or read_file on it …]"
        return f"{decode(self._head)}\n{note}\n{decode(self._tail)}"

    def _keep(self, data: bytes) -> None:
        if self._echo:
            self._echo(data)
            return
        if self._saved is None:
            if self._size + len(data) <= self._limit:
                self._tail += data
                self._size += len(data)
                return
            data, self._tail, self._size = self._tail + data, b"", 0
            self._head = data[: min(_HEAD, self._limit // 3)]
            self._saved = self._outputs.create(self._name)
        self._saved[1].write(data[: max(0, MAX_SAVED - self._size)])
        self._size += len(data)
        self._tail = (self._tail + data)[-min(_TAIL, self._limit - len(self._head)) :]
