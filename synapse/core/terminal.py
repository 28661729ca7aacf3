"""Turns output that was written for a terminal into the text that a person would have read."""

import re

from synapse.core.text import without_colour

_CONTROL = re.compile(r"[\x07\x08\x0e\x0f\x1b\r]")
_INVISIBLE = re.compile(r"[\x07\x0e\x0f]")
"""The bell, and the two switches of the character set."""
_RESTART_LINE = re.compile(r"\x1b\[(?:[01]?G|[12]K|[0-9]{3,4}D)|(?<=\r)\x1b\[0?K")
"""Moving to the first column, or erasing the line."""
_ERASE_LINES_ABOVE = re.compile(
    r"\x1b\[(?P<count>[0-9]{0,4})[AF](?:\r|\x1b\[[01]?G)?\x1b\[0?J|\x1b\[1?[AF]\r?\x1b\[[02]?K"
)
"""Moving up and erasing all below, or moving up by one line and erasing that."""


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
        lines.append(_last_state(line[start:]))
    return "\n".join(lines)


def _last_state(line: str) -> str:
    line = without_colour(_RESTART_LINE.sub("\r\r", line))
    states = _INVISIBLE.sub("", line).rstrip("\r").split("\r")
    states = [_apply_backspaces(state) for state in states]
    if len(states) == 2 and len(states[1]) < len(states[0]):
        # This redraws nothing. It is what `sed 's/$/;/'` makes of a line that ends in CRLF.
        return "\r".join(states)
    return next((state for state in reversed(states) if state.strip()), states[-1])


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
