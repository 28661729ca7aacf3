"""Reads the cells of a Jupyter notebook: as plain text for the model, and by position for edits."""

import json
import re
from typing import Any

_SEPARATORS = re.compile(r"[\s\ufeff,:]*")
"""What can come between two JSON values: whitespace, a byte order mark, a comma or a colon."""
_MAX_OUTPUT_CHARACTERS = 2000

Span = tuple[int, int]
"""The start and end offsets of a cell's JSON in a notebook's text."""


def find_spans(text: str) -> tuple[int, list[Span]]:
    """Return the offset just after the `[` of the cell list, and the span of each cell.

    `text` must be a valid notebook.
    """
    decoder = json.JSONDecoder()
    position = _skip_separators(text, 0) + 1  # After the notebook's `{`.
    while True:
        key, position = decoder.raw_decode(text, _skip_separators(text, position))
        if key == "cells":
            break
        _, position = decoder.raw_decode(text, _skip_separators(text, position))

    list_start = _skip_separators(text, position) + 1
    spans = []
    start = _skip_separators(text, list_start)
    while text[start] != "]":
        _, end = decoder.raw_decode(text, start)
        spans.append((start, end))
        start = _skip_separators(text, end)
    return list_start, spans


def as_plain_text(data: bytes) -> bytes:
    """Return a notebook's cells and outputs as text, without the JSON or the images.

    Data that is not a notebook is returned unchanged.
    """
    try:
        cells = json.loads(data)["cells"]
        text = "".join(_format_cell(number, cell) for number, cell in enumerate(cells))
        return text.encode(errors="replace")
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return data


def _skip_separators(text: str, position: int) -> int:
    match = _SEPARATORS.match(text, position)
    return match.end() if match else position


def _format_cell(number: int, cell: Any) -> str:
    parts = [f"[Cell {number}: {cell['cell_type']}]", "".join(cell["source"])]
    for output in cell.get("outputs", ()):
        data = output.get("data", {})
        lines = output.get("text") or data.get("text/plain") or [output.get("evalue", "")]
        # The heading names the exception, and each media type that is not shown.
        labels = [name for name in (output.get("ename"), *data) if name and name != "text/plain"]
        heading = ", ".join(["Output", *labels])
        parts += [f"[{heading}]", "".join(lines)[:_MAX_OUTPUT_CHARACTERS]]
    return "".join(part.removesuffix("\n") + "\n" for part in parts if part)
