"""Parses the output of `git grep`, confirms each match against its file, and adds context."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, NamedTuple

from synapse.core.text import decode
from synapse.workspace.files import open_file

_EXCERPT_BYTES = 400


class Match(NamedTuple):
    """One matching line."""

    file_name: str
    line_number: int
    excerpt: bytes
    """The line or, if it is long, the part around the match."""
    text: str
    """The excerpt for the model, with a note wherever the line was cut."""


@dataclass
class FileMatches:
    """The matches in one file."""

    source: Path
    """The file that was searched: the file itself, or its copy in UTF-8."""
    count: int = 0
    lines: dict[int, str] = field(default_factory=dict)
    """The text of the matching lines, by their numbers."""

    def rows(self, name: str, before: int, after: int) -> list[str]:
        """Return `name:1:text` for each match, and `name-2-text` for the lines around it.

        With context, `--` comes before each group of lines.
        """
        if not (before or after):
            return [f"{name}:{number}:{text}" for number, text in self.lines.items()]
        lines = self._context(before, after) | self.lines
        rows = []
        for number in sorted(lines):
            if number - 1 not in lines:
                rows.append("--")
            separator = ":" if number in self.lines else "-"
            rows.append(f"{name}{separator}{number}{separator}{lines[number]}")
        return rows

    def _context(self, before: int, after: int) -> dict[int, str]:
        wanted: set[int] = set()
        for number in self.lines:
            wanted.update(range(number - before, number + after + 1))
        numbers = range(1, max(wanted, default=0) + 1)
        with suppress(OSError), open_file(self.source) as file:
            lines = zip(numbers, _line_starts(file), strict=False)
            return {number: _context_text(line) for number, line in lines if number in wanted}
        return {}


def _line_starts(file: BinaryIO) -> Iterator[bytes]:
    """Yield the start of each line: an excerpt, and room for a line ending."""
    while start := file.readline(_EXCERPT_BYTES + 2):
        yield start
        rest = start
        while rest and not rest.endswith(b"\n"):
            rest = file.readline(2**16)


def _context_text(line: bytes) -> str:
    line = line.rstrip(b"\r\n")
    if len(line) > _EXCERPT_BYTES:
        return decode(line[:_EXCERPT_BYTES]) + " […]"
    return decode(line)


async def read_match(output: asyncio.StreamReader) -> Match | None:
    """Read the next match from `git grep --null --line-number --column`, or None at the end."""
    try:
        name, number, column = [(await output.readuntil(b"\0"))[:-1] for _ in range(3)]
    except asyncio.IncompleteReadError:
        return None
    start = 0
    if int(column) > _EXCERPT_BYTES // 2:
        start = int(column) - _EXCERPT_BYTES // 4
    end = start + _EXCERPT_BYTES

    # A line can be longer than the reader's buffer, so it is read in chunks.
    excerpt = b""
    line_length = 0
    chunk = b""
    while not chunk.endswith(b"\n"):
        try:
            chunk = await output.readuntil(b"\n")
        except asyncio.LimitOverrunError as overrun:
            chunk = await output.readexactly(overrun.consumed)
        except asyncio.IncompleteReadError:
            return None
        excerpt += chunk[max(0, start - line_length) : max(0, end - line_length)]
        line_length += len(chunk)

    excerpt = excerpt.rstrip(b"\r\n")
    text = decode(excerpt)
    if start:
        text = f"[from column {start + 1}] " + text
    if line_length > end + 1:  # More than the newline was left out.
        text += " […]"
    return Match(os.fsdecode(name), int(number), excerpt, text)


class MatchVerifier:
    """Confirms that matches are really in their files, by reading those without following links.

    git follows links, so a background job that swapped one in could make it read a file outside
    the workspace. A file's matches must be checked in order, since the file is read only once.
    """

    def __init__(self) -> None:
        self._path: Path | None = None
        self._file: BinaryIO | None = None
        self._buffer = b""

    def contains(self, path: Path, excerpt: bytes) -> bool:
        """Return whether the file has `excerpt`, at or after the previous match in it."""
        if path != self._path:
            self._switch_to(path)
        if self._file is None:
            return False
        while (position := self._buffer.find(excerpt)) < 0:
            chunk = self._file.read(2**16)
            if not chunk:
                return False
            self._buffer = self._buffer[-len(excerpt) :] + chunk
        self._buffer = self._buffer[position:]
        return True

    def close(self) -> None:
        """Close the current file."""
        if self._file:
            self._file.close()

    def _switch_to(self, path: Path) -> None:
        self.close()
        self._path = path
        self._file = None
        self._buffer = b""
        with suppress(OSError):
            self._file = open_file(path)
