"""`read_file`: one page of a file of any size, in constant memory."""

import asyncio
import io
from collections.abc import Iterator
from functools import partial
from typing import BinaryIO

from pydantic import Field

from synapse.agent.tool import Action, Arguments, Outcome, SystemText, Tool
from synapse.core.errors import ToolError
from synapse.core.frozen import Frozen
from synapse.core.images import MAX_IMAGE_BYTES, Image, image_type
from synapse.core.text import count, decode
from synapse.policy.decisions import Effects
from synapse.tools import cells
from synapse.tools.file_access import MAX_EDITED, FileAccess, Target

_PAGE_LINES = 2000
_PAGE_BYTES = 30_000
_LINE_BYTES = 8000


class ReadArguments(Arguments):
    path: SystemText
    offset: int | None = Field(None, ge=0, description="First line, from 1")
    limit: int | None = Field(None, ge=1, description="Lines")
    column: int | None = Field(None, ge=1, description="First byte of each long line")


class ReadFile(Frozen, Tool[ReadArguments]):
    name = "read_file"
    description = "Read a text file (each line after its number and a tab) or an image."
    concurrent = True
    arguments = ReadArguments
    files: FileAccess

    def plan(self, arguments: ReadArguments) -> Action:
        target = self.files.locate(arguments.path)
        run = partial(asyncio.to_thread, self._read, target, arguments)
        return Action(target.name, Effects(reads=target.aliases), run)

    def _read(self, target: Target, arguments: ReadArguments) -> Outcome:
        with self.files.open(target) as file:
            is_saved_output = target.path.parent in self.files.boundary.readable
            start = file.read(8000)
            file.seek(0)
            if media_type := image_type(start):
                return _image(file, target, media_type)
            if b"\0" in start and not is_saved_output:
                raise ToolError(f"{target.name} is binary or UTF-16, not UTF-8 text.")
            if target.path.suffix == ".ipynb" and len(data := file.read(MAX_EDITED)) < MAX_EDITED:
                return Outcome(_page(io.BytesIO(cells.readable(data)), arguments))
            file.seek(0)
            return Outcome(_page(file, arguments))


def _image(file: BinaryIO, target: Target, media_type: str) -> Outcome:
    content = file.read(MAX_IMAGE_BYTES + 1)
    if len(content) > MAX_IMAGE_BYTES:
        raise ToolError(f"{target.name} is an image of more than 20 MiB. Make a smaller copy.")
    text = f"[{target.name}: {media_type}, {count(len(content), 'byte')}]"
    return Outcome(text, images=(Image.of(media_type, content),))


def _page(file: BinaryIO, arguments: ReadArguments) -> str:
    first, limit = arguments.offset or 1, arguments.limit or _PAGE_LINES
    column = arguments.column or 1
    shown: list[str] = []
    size = number = 0
    for number, (line, is_cut) in enumerate(_lines(file, column - 1), start=1):
        if number < first:
            continue
        row = f"{number}\t" + decode(line).removesuffix("\n")
        row += f" [… the line goes on: use column={column + _LINE_BYTES}]" if is_cut else ""
        size += len(row.encode()) + 1
        if len(shown) == limit or size > _PAGE_BYTES:
            return "\n".join([*shown, f"[More follows: use offset={number}]"])
        shown.append(row)
    if number and not shown:
        raise ToolError(f"offset={first} is past the end: the file has {count(number, 'line')}.")
    return "\n".join(shown) or "[The file is empty]"


def _lines(file: BinaryIO, skip: int) -> Iterator[tuple[bytes, bool]]:
    """A window on each line, `skip` bytes in, and whether the line goes on past it."""
    while piece := file.readline(2**16):
        window, start = piece[skip : skip + _LINE_BYTES + 2], len(piece)
        while not piece.endswith(b"\n") and (piece := file.readline(2**16)):
            window += piece[max(0, skip - start) : max(0, skip + _LINE_BYTES + 2 - start)]
            start += len(piece)
        is_cut = len(window.rstrip(b"\r\n")) > _LINE_BYTES
        yield (window[:_LINE_BYTES] if is_cut else window), is_cut
