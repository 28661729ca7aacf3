"""Holds input of any length in constant memory."""

import codecs
import tempfile
import weakref
from collections.abc import Iterator
from functools import partial

CHUNK = 2**20
_END = 2**15


class Spool:
    """Past one chunk it lies in a temporary file, which has no name and goes with it."""

    def __init__(self) -> None:
        self.size = 0
        self._file = tempfile.SpooledTemporaryFile(CHUNK)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def add(self, chunk: bytes) -> None:
        self.size += self._file.write(chunk)

    def raw(self) -> Iterator[bytes]:
        self._file.seek(0)
        return iter(partial(self._file.read, CHUNK), b"")

    def text(self) -> Iterator[str]:
        """In pieces, what `decode` would make of the whole."""
        held = ""
        for piece in codecs.iterdecode(self.raw(), "utf-8-sig", "replace"):
            text = held + piece
            held = "\r" if text.endswith("\r") else ""
            yield text.removesuffix(held).replace("\r\n", "\n")
        yield held

    def ends(self) -> str:
        """Its start and its end, for where a summary will do. Empty if all of it is blank."""
        start = end = ""
        for piece in filter(None, map(str.strip, self.text())):
            start, end = start or piece[:_END], piece[-_END:]
        return f"{start}\n{end}".strip()
