"""Replaces text in a file's bytes and leaves every other byte alone. No I/O."""

import difflib
import re

from synapse.core.errors import ToolError
from synapse.workspace.diff import common_affix_lengths

_UNIT = re.compile(r"\r\n|.", re.DOTALL)
_MAX_COMPARED_LINES = 20_000


def replace(data: bytes, old: str, new: str, *, everywhere: bool) -> tuple[bytes, int]:
    """The new contents and the number of replacements. A miss raises, and nothing is guessed."""
    # This error handler carries bytes that are not UTF-8 there and back unchanged.
    text = data.decode(errors="surrogateescape")
    # The model is shown LF line ends, so its LF matches CRLF too unless it spells out a CR.
    literal = "\r" in old
    pattern = re.compile(re.escape(old) if literal else r"\r?\n".join(_escaped_lines(old)))
    first = pattern.search(text)
    if first is None:
        raise ToolError(_explain_miss(text, old))
    # Searching from the next character finds overlapping matches too.
    after = first.start() + (2 if first[0].startswith("\r\n") else 1)
    if not everywhere and pattern.search(text, after):
        raise ToolError(_explain_repeats(text, pattern))
    usual = "\r\n" if text.count("\r\n") * 2 > text.count("\n") else "\n"

    def substitute(match: re.Match[str]) -> str:
        ending = "\r\n" if "\r\n" in match[0] else "\n" if "\n" in match[0] else usual
        return new if literal else _splice(match[0], old, new.replace("\r\n", "\n"), ending)

    text, replaced = pattern.subn(substitute, text)
    return text.encode(errors="surrogateescape"), replaced


def _escaped_lines(text: str) -> list[str]:
    return [re.escape(line) for line in text.split("\n")]


def _splice(matched: str, old: str, new: str, ending: str) -> str:
    """`new`, with the start and end that it shares with `old` taken from the file itself."""
    units = _UNIT.findall(matched)
    head, tail = common_affix_lengths(old, new)
    middle = new[head : len(new) - tail].replace("\n", ending)
    return "".join(units[:head]) + middle + "".join(units[len(units) - tail :])


def _explain_repeats(text: str, pattern: re.Pattern[str]) -> str:
    rows: list[str] = []
    position = 0
    while len(rows) < 10 and (match := pattern.search(text, position)):
        start = text.rfind("\n", 0, match.start()) + 1
        line = text[start : start + 200].partition("\n")[0]
        rows.append(_numbered(text.count("\n", 0, start), [line]))
        position = match.start() + 1
    return (
        "Nothing was changed: old_string matches more than once, at these lines:\n"
        + "\n".join(dict.fromkeys(rows))
        + "\nInclude neighbouring lines to pick one, or set replace_all."
    )


def _explain_miss(text: str, old: str) -> str:
    problem = "Nothing was changed: old_string is not in the file."
    if "\ufffd" in old:
        return f"{problem} `\ufffd` stands for a byte that is not UTF-8; match the text beside it."
    if re.match(r"\d+\t", old):
        problem += " Leave out the line numbers that read_file shows."
    lines, wanted = text.removeprefix("\ufeff").split("\n"), old.strip("\n").split("\n")
    start = _nearest(lines, wanted)
    if start is None:
        return f"{problem} Nothing like it is there; read the file again."
    near = lines[start : start + len(wanted)]
    if "".join(old.split()) in "".join("".join(near).split()):
        problem += " It differs only in whitespace."
    return f"{problem} The nearest match is:\n{_numbered(start, near[:40])}"


def _nearest(lines: list[str], wanted: list[str]) -> int | None:
    """Where the block most like `wanted` starts, found by its longest line."""
    anchor = max(range(len(wanted)), key=lambda index: len(wanted[index].strip()))
    keys, key = ["".join(line.split())[:200] for line in lines], "".join(wanted[anchor].split())
    found = [index for index, line in enumerate(keys) if key and key[:200] in line]
    if not found:
        close = difflib.get_close_matches(key[:200], set(keys[:_MAX_COMPARED_LINES]), n=1)
        found = [index for index, line in enumerate(keys) if line and line in close]
    bare = {"".join(line.split())[:200] for line in wanted}
    starts = [max(0, index - anchor) for index in found[:1000]]
    return max(starts, key=lambda at: len(bare & {*keys[at : at + len(wanted)]}), default=None)


def _numbered(start: int, lines: list[str]) -> str:
    rows = (f"{start + n}\t{line[:500].removesuffix(chr(13))}" for n, line in enumerate(lines, 1))
    return "\n".join(rows).encode(errors="surrogateescape").decode(errors="replace")
