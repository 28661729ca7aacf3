"""Turning bytes into text, and keeping untrusted text from acting as anything else."""

import re
from collections.abc import Iterable, Sequence

_ESCAPE_SEQUENCE = re.compile(
    r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])"
)
# Control characters but tab and newline, then the overrides that reorder text on screen.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# GitHub reads `::name` at the start of a line; it, Azure and TeamCity read `##name[` anywhere.
_CI_COMMAND = re.compile(r"(?<!\S):(?=:\S)|#(?=#[a-zA-Z]*\[)")


def decode(data: bytes) -> str:
    """UTF-8 text without its BOM, with LF line ends and bad bytes replaced."""
    return data.decode("utf-8-sig", "replace").replace("\r\n", "\n")


def without_colour(text: str) -> str:
    return _ESCAPE_SEQUENCE.sub("", text)


def visible(text: str) -> str:
    """`text` with control characters spelled out, so that a terminal shows them."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def spelled_out(text: str) -> str:
    """`text` with all that would not show, such as the tag characters that a model can read."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def inert(text: str) -> str:
    """`text` as neither a terminal nor a CI runner will obey it."""
    return _CI_COMMAND.sub(r"\g<0> ", visible(text))


def one_line(text: str, width: int = 200) -> str:
    line = " ".join(text[: width * 10].split())
    return line if len(line) <= width else line[: width - 1] + "…"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def some(items: Sequence[str], most: int = 5) -> str:
    """The first few, and how many more there are."""
    more = [f"and {len(items) - most:,} more"] if len(items) > most else []
    return ", ".join([*map(one_line, items[:most]), *more])


def _backticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def one_of(choices: Iterable[str]) -> str:
    """List two or more choices as `a, b or c`."""
    *others, last = choices
    return f"{', '.join(others)} or {last}"


def code_span(text: str) -> str:
    line = one_line(text, 1000)
    ticks = _backticks(line, 1)
    pad = " " if "`" in line or not line else ""
    return f"{ticks}{pad}{line}{pad}{ticks}"


def fenced(text: str, language: str = "text") -> str:
    return f"{_backticks(text, 3)}{language}\n{text.rstrip()}\n{_backticks(text, 3)}"


def shortened(text: str, room: int) -> str:
    return text if len(text) <= room else f"{text[: room // 2]}[…]{text[-(room // 2 - 3) :]}"


def dollars(cost: float | None) -> str:
    return "unknown" if cost is None else f"${cost:.4f}"
