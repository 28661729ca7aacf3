"""Turns output that was written for a terminal into the text that a person would have read."""

import re
from itertools import groupby

from synapse.core.text import without_colour

_CONTROL = re.compile(r"[\x07\x08\x0e\x0f\x1b\r]")
_INVISIBLE = re.compile(r"[\x07\x0f]")
"""The bell, and the switch back to the usual character set."""
_RESTART_LINE = re.compile(r"\x1b\[(?:[01]?G|[12]K|[0-9]{3,4}D)|(?<=\r)\x1b\[0?K")
"""Moving to the first column, or erasing the line."""
_ERASE_LINES_ABOVE = re.compile(
    r"\x1b\[(?P<count>[0-9]{0,4})[AF](?:\r|\x1b\[[01]?G)?\x1b\[0?J|\x1b\[1?[AF]\r?\x1b\[[02]?K"
)
"""Moving up and erasing all below, or moving up by one line and erasing that."""
_ERASED = "\x0e"
"""Stands for `_RESTART_LINE`. It is invisible, so any in the output itself are dropped first."""
_PROGRESS = re.compile(
    r"[0-9] ?%|(?<![0-9/])[0-9]{1,9} ?/ ?[0-9]{1,9}(?![0-9/])|[0-9] ?[kKMG]i?B/s"
)
"""A percentage, a count such as `3/10`, or a speed."""
_NOT_LETTERS = re.compile(r"[\W\d_]+")
_MAX_SIMILAR_CHARACTERS = 1000


def has_controls(data: bytes) -> bool:
    """Return whether `final_text` could change more of this output than its line endings."""
    has_lone_return = data.count(b"\r") > data.count(b"\r\n")
    return has_lone_return or any(byte in data for byte in b"\x07\x08\x0e\x0f\x1b")


def final_text(output: str) -> str:
    """Return output without escape sequences, and with only the last state of what it redraws."""
    lines: list[str] = []
    for line in output.split("\n"):
        if not _CONTROL.search(line):
            lines.append(line)
            continue
        start = 0
        for erasure in _ERASE_LINES_ABOVE.finditer(line):
            count = int(erasure["count"] or 1) or 1
            del lines[-count:]
            start = erasure.end()
        lines.append(_without_redraws(line[start:]))
    return "\n".join(lines)


def _without_redraws(line: str) -> str:
    """Drop the states of a line that show progress. Any other state becomes a line of its own."""
    line = _RESTART_LINE.sub(f"\r{_ERASED}\r", line.replace(_ERASED, ""))
    line = _INVISIBLE.sub("", without_colour(line))
    states = [_apply_backspaces(state) for state in line.rstrip("\r").split("\r")]
    if len(states) == 2 and 0 < len(states[1].strip(_ERASED)) < len(states[0]):
        # This redraws nothing. It is what `sed 's/$/;/'` makes of a line that ends in CRLF.
        return "\r".join(states)
    # A program returns before it writes, whereas a file has a return after each line.
    is_redrawn = line.startswith("\r") and not line.endswith("\r")
    kept: list[str] = []
    for (shows_progress, _), group in groupby(_not_erased(states), _wording):
        similar = list(group)
        kept += similar[-1:] if shows_progress or is_redrawn else _shortened(similar)
    return "\n".join(kept).rstrip("\n")


def _not_erased(states: list[str]) -> list[str]:
    """Drop each state that is erased, or covered with spaces, to make room for another."""
    kept: list[str] = []
    is_erased = False
    for state in states:
        covers_last = bool(kept) and state.isspace() and len(state) >= len(kept[-1]) > 0
        if state == _ERASED or covers_last:
            is_erased = True
        elif state or (kept and not is_erased):
            while is_erased and kept and not kept.pop():
                pass
            is_erased = False
            kept.append(state)
    return kept


def _wording(state: str) -> tuple[bool, str]:
    """Return whether a state shows progress, and the letters that its next state would repeat."""
    progress = _PROGRESS.search(state)
    label = state[: progress.start()] if progress else state
    return progress is not None, _NOT_LETTERS.sub("", label)


def _shortened(similar: list[str]) -> list[str]:
    """Put a note in place of many states that may be either a counter or rows of data."""
    middle = similar[1:-1]
    if sum(map(len, middle)) <= _MAX_SIMILAR_CHARACTERS:
        return similar
    note = (
        f"[… {len(middle):,} similar lines that end in a carriage return are cut. "
        "To see them, pipe the output through tr '\\r' '\\n' …]"
    )
    return [similar[0], note, similar[-1]]


def _apply_backspaces(text: str) -> str:
    """Let each character after a backspace replace the one that was in its column."""
    if "\b" not in text:
        return text
    characters: list[str] = []
    column = 0
    for character in text:
        if character == "\b":
            column = max(0, column - 1)
        else:
            characters[column : column + 1] = character
            column += 1
    return "".join(characters)
