"""Replaces text in a file's contents, and leaves every other byte unchanged. Does no I/O."""

import difflib
import re
from collections.abc import Iterator

from synapse.core.errors import ToolError
from synapse.workspace.diff import common_affix_lengths

_CHARACTER_OR_CRLF = re.compile(r"\r\n|.", re.DOTALL)
_MAX_COMPARED_LINES = 20_000
_MAX_COMPARED_CHARACTERS = 200
_MAX_CANDIDATES = 1000
_MAX_LISTED_MATCHES = 10
_MAX_SHOWN_LINES = 40


def replace(data: bytes, old: str, new: str, *, everywhere: bool) -> tuple[bytes, int]:
    """Replace `old` with `new`, and return the new contents and the number of replacements.

    Nothing is guessed: this raises `ToolError` if `old` is missing or, unless `everywhere` is
    set, if it occurs more than once.
    """
    # With this error handler, bytes that are not UTF-8 survive decoding and encoding.
    text = data.decode(errors="surrogateescape")
    is_literal = "\r" in old
    pattern = re.compile(_pattern(old))
    first = pattern.search(text)
    if first is None:
        raise ToolError(_explain_no_match(text, old))
    # Searching from the next character finds overlapping matches too.
    next_character = first.start() + (2 if first[0].startswith("\r\n") else 1)
    if not everywhere and pattern.search(text, next_character):
        raise ToolError(_explain_many_matches(text, pattern))
    default_ending = usual_line_ending(text)

    def substitute(match: re.Match[str]) -> str:
        if is_literal:
            return new
        line_ending = _line_ending(match[0], default_ending)
        return _splice(match[0], old, new.replace("\r\n", "\n"), line_ending)

    text, replacements = pattern.subn(substitute, text)
    return text.encode(errors="surrogateescape"), replacements


def match_offsets(data: bytes, old: str) -> Iterator[int]:
    """Yield the offset in `data` of each match that `replace` would replace."""
    for match in re.finditer(_pattern(old).encode(), data):
        yield match.start()


def usual_line_ending(text: str) -> str:
    """Return the line ending that most lines of `text` have."""
    is_mostly_crlf = text.count("\r\n") * 2 > text.count("\n")
    return "\r\n" if is_mostly_crlf else "\n"


def _pattern(old: str) -> str:
    # The model is shown LF line endings, so its LF also matches CRLF unless it writes a CR itself.
    if "\r" in old:
        return re.escape(old)
    return r"\r?\n".join(re.escape(line) for line in old.split("\n"))


def _line_ending(text: str, default: str) -> str:
    if "\r\n" in text:
        return "\r\n"
    if "\n" in text:
        return "\n"
    return default


def _splice(matched: str, old: str, new: str, line_ending: str) -> str:
    """Return `new`, with the prefix and suffix that it shares with `old` taken from `matched`.

    The unchanged lines thus keep their own line endings, even in a file that mixes them.
    """
    characters = _CHARACTER_OR_CRLF.findall(matched)  # One item for each character of `old`.
    prefix, suffix = common_affix_lengths(old, new)
    middle = new[prefix : len(new) - suffix].replace("\n", line_ending)
    return "".join(characters[:prefix]) + middle + "".join(characters[len(characters) - suffix :])


def _explain_many_matches(text: str, pattern: re.Pattern[str]) -> str:
    rows: list[str] = []
    position = 0
    while len(rows) < _MAX_LISTED_MATCHES:
        match = pattern.search(text, position)
        if match is None:
            break
        line_start = text.rfind("\n", 0, match.start()) + 1
        line = text[line_start : line_start + 200].partition("\n")[0]
        rows.append(_number_lines(text.count("\n", 0, line_start), [line]))
        position = match.start() + 1
    return (
        "Nothing was changed: old_string matches more than once, at these lines:\n"
        + "\n".join(dict.fromkeys(rows))
        + "\nInclude neighbouring lines to pick one, or set replace_all."
    )


def _explain_no_match(text: str, old: str) -> str:
    problem = "Nothing was changed: old_string is not in the file."
    if re.match(r"\d+\t", old):
        problem += " Leave out the line numbers that read_file shows."
    lines = text.removeprefix("\ufeff").split("\n")
    return f"{problem} {describe_nearest_match(lines, old)}"


def describe_nearest_match(lines: list[str], old: str) -> str:
    """Show the part of a file's `lines` that is most like the text `old`, which is not there."""
    old_lines = old.strip("\n").split("\n")
    start = _find_similar_block(lines, old_lines)
    if start is None:
        return "Nothing like it is there; read the file again."
    block = lines[start : start + len(old_lines)]
    nearest = f"The nearest match is:\n{_number_lines(start, block[:_MAX_SHOWN_LINES])}"
    if _without_whitespace(old) in _without_whitespace("".join(block)):
        return f"It differs only in whitespace. {nearest}"
    return nearest


def _find_similar_block(lines: list[str], old_lines: list[str]) -> int | None:
    """Return the index where the block most like `old_lines` starts, or None if none is similar.

    The longest of `old_lines` is the anchor. Each line that contains it, or else the line that
    resembles it most, gives a candidate. The candidate with the most lines in common wins.
    """
    keys = [_comparison_key(line) for line in lines]
    anchor_index = max(range(len(old_lines)), key=lambda index: len(old_lines[index].strip()))
    anchor = _comparison_key(old_lines[anchor_index])
    hits = [index for index, key in enumerate(keys) if anchor and anchor in key]
    if not hits:
        closest = difflib.get_close_matches(anchor, set(keys[:_MAX_COMPARED_LINES]), n=1)
        hits = [index for index, key in enumerate(keys) if key and key in closest]
    old_keys = {_comparison_key(line) for line in old_lines}

    def lines_in_common(start: int) -> int:
        return len(old_keys.intersection(keys[start : start + len(old_lines)]))

    starts = [max(0, index - anchor_index) for index in hits[:_MAX_CANDIDATES]]
    return max(starts, key=lines_in_common, default=None)


def _comparison_key(line: str) -> str:
    return _without_whitespace(line)[:_MAX_COMPARED_CHARACTERS]


def _without_whitespace(text: str) -> str:
    return "".join(text.split())


def _number_lines(start_index: int, lines: list[str]) -> str:
    """Format lines as `read_file` shows them. `start_index` counts from 0."""
    rows = []
    for number, line in enumerate(lines, start=start_index + 1):
        shown = line[:500].removesuffix("\r")
        rows.append(f"{number}\t{shown}")
    return "\n".join(rows).encode(errors="surrogateescape").decode(errors="replace")
