"""A Jupyter notebook's text: its cells for reading, and where each lies for editing."""

import json
import re
from typing import Any

_SPACE = re.compile(r"[\s\ufeff,:]*")
_MAX_OUTPUT = 2000


def spans(text: str) -> tuple[int, list[tuple[int, int]]]:
    """Where the list of cells opens, and each cell's start and end. `text` must be a notebook."""
    decoder = json.JSONDecoder()

    def skip(at: int) -> int:
        return space.end() if (space := _SPACE.match(text, at)) else at

    at = skip(0) + 1
    while (key := decoder.raw_decode(text, skip(at)))[0] != "cells":
        at = decoder.raw_decode(text, skip(key[1]))[1]
    at = opening = skip(key[1]) + 1
    found = []
    while text[start := skip(at)] != "]":
        found.append((start, at := decoder.raw_decode(text, start)[1]))
    return opening, found


def readable(data: bytes) -> bytes:
    """Without the JSON around the cells, or the pictures in them. Anything else stays as it is."""
    try:
        cells = json.loads(data)["cells"]
        return "".join(_cell(number, cell) for number, cell in enumerate(cells)).encode(
            errors="replace"
        )
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return data


def _cell(number: int, cell: Any) -> str:
    parts = [f"[Cell {number}: {cell['cell_type']}]", "".join(cell["source"])]
    for output in cell.get("outputs", ()):
        data = output.get("data", {})
        text = output.get("text") or data.get("text/plain") or [output.get("evalue", "")]
        kinds = [kind for kind in (output.get("ename"), *data) if kind and kind != "text/plain"]
        parts += [f"[{', '.join(['Output', *kinds])}]", "".join(text)[:_MAX_OUTPUT]]
    return "".join(part.removesuffix("\n") + "\n" for part in parts if part)
