"""Applies a patch's chunks to a file's contents, and leaves every other byte. Does no I/O."""

import bisect
import itertools
import re
from collections.abc import Callable, Iterator, Sequence

from synapse.core.errors import ToolError
from synapse.core.text import one_line
from synapse.tools.patch_format import Chunk
from synapse.tools.replace import describe_nearest_match, usual_line_ending

_LINE = re.compile(r"[^\n]*\n")
_TYPOGRAPHIC = {
    "-": "\u2010\u2011\u2012\u2013\u2014\u2015\u2212",
    "'": "\u2018\u2019\u201a\u201b",
    '"': "\u201c\u201d\u201e\u201f",
    " ": "\u00a0\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u202f\u205f\u3000",
}
_TO_ASCII = {ord(form): plain for plain, forms in _TYPOGRAPHIC.items() for form in forms}


def _with_ascii_punctuation(line: str) -> str:
    return line.translate(_TO_ASCII).strip()


_Normalize = Callable[[str], str]
_COMPARISONS: tuple[_Normalize, ...] = (str, str.rstrip, str.strip, _with_ascii_punctuation)
"""The forms in which lines are compared, from the strictest."""


class _LineSearch:
    """Finds runs of lines in a file. It searches them as one string, which takes linear time."""

    def __init__(self, text: str) -> None:
        # A byte that is not UTF-8 is compared as the model was shown it.
        shown = text.encode(errors="surrogateescape").decode(errors="replace")
        self.lines = shown.replace("\r\n", "\n").split("\n")[:-1]
        self._forms: dict[_Normalize, tuple[str, list[int]]] = {}

    def find(self, wanted: Sequence[str], start: int) -> int | None:
        """Return the index of the first run of `wanted` from `start`, by the strictest form."""
        for normalize in _COMPARISONS:
            needle = "\n" + "\n".join(map(normalize, wanted)) + "\n"
            index = self._find_text(needle, start, normalize)
            if index is not None:
                return index
        return None

    def lines_starting_with(self, words: str, start: int) -> set[str]:
        """Return the different lines from `start` that begin with these whole words, trimmed."""
        text, offsets = self._form(str.strip)
        word_end = r"\b" if re.match(r"\w", words[-1]) else ""
        pattern = re.compile(rf"\n({re.escape(words)}{word_end}.*)")
        return set(pattern.findall(text, offsets[start]))

    def _form(self, normalize: _Normalize) -> tuple[str, list[int]]:
        """Return the file's lines in one form as a text, and the offset of each."""
        if normalize not in self._forms:
            lines = [normalize(line) + "\n" for line in self.lines]
            starts = list(itertools.accumulate(map(len, lines), initial=0))
            self._forms[normalize] = ("\n" + "".join(lines), starts)
        return self._forms[normalize]

    def _find_text(self, needle: str, start: int, normalize: _Normalize) -> int | None:
        text, offsets = self._form(normalize)
        offset = text.find(needle, offsets[start])
        if offset < 0:
            return None
        return bisect.bisect_left(offsets, offset)


def apply_chunks(name: str, data: bytes, chunks: Sequence[Chunk]) -> bytes:
    """Return the file `name` with `chunks` applied. Raise `ToolError` if one does not match."""
    # With this error handler, bytes that are not UTF-8 survive decoding and encoding.
    text = data.decode(errors="surrogateescape")
    bom = "\ufeff" if text.startswith("\ufeff") else ""
    text = text.removeprefix(bom)
    ending = usual_line_ending(text)
    lacks_final_newline = bool(text) and not text.endswith("\n")
    if lacks_final_newline:
        text += "\r\n"  # A lone LF would join a CR that the file ends with.
    lines = _LINE.findall(text)
    search = _LineSearch(text)
    if lacks_final_newline:
        lines[-1] = lines[-1].removesuffix("\r\n") + ending

    result: list[str] = []
    position = 0
    for number, chunk in enumerate(chunks, start=1):
        start = _locate(search, chunk, position, f"chunk {number} of {name}")
        end = start + len(chunk.old_lines)
        result += lines[position:start]
        result += _new_lines(chunk, lines[start:end], ending)
        position = end
    result += lines[position:]
    if lacks_final_newline and result:
        last_ending = ending if result[-1] is lines[-1] else _ending_of(result[-1])
        result[-1] = result[-1].removesuffix(last_ending)
    return (bom + "".join(result)).encode(errors="surrogateescape")


def _locate(search: _LineSearch, chunk: Chunk, position: int, label: str) -> int:
    """Return the index of the line, at or after `position`, where a chunk applies."""
    old = chunk.old_lines
    anchor = _find_anchors(search, chunk.anchors, position, label)
    if chunk.at_end:
        index = max(position, len(search.lines) - len(old))
        found = search.find(old, index) if old else index
    elif anchor is None:
        found = search.find(old, position) if old else len(search.lines)
    else:
        found = _find_after_anchor(search, old, anchor)
    if found is None:
        raise ToolError(f"Nothing was changed: {label} {_explain_no_match(search, chunk)}")
    if found < position:
        raise ToolError(f"Nothing was changed: {label} {_explain_order(found)}")
    return found


def _find_after_anchor(search: _LineSearch, old: Sequence[str], anchor: int) -> int | None:
    """Return where `old` first follows the line `anchor`, or starts with it as models often do."""
    after = anchor + 1
    if not old:
        return after
    index = search.find(old, anchor)
    if index == anchor and search.find(old, after) == after:
        return after
    return index


def _find_anchors(
    search: _LineSearch, anchors: Sequence[str], position: int, label: str
) -> int | None:
    """Return the index of a chunk's last anchor, or None if it has none.

    Several chunks may name the same class or function, so the index may be before `position`.
    """
    index = None
    for anchor in anchors:
        start = 0 if index is None else index + 1
        line = _whole_line(search, anchor, start, label)
        ahead = search.find([line], position) if index is None else None
        index = search.find([line], start) if ahead is None else ahead
    return index


def _whole_line(search: _LineSearch, anchor: str, start: int, label: str) -> str:
    """Return the line from `start` that is `anchor`, or else the only one that begins with it."""
    if search.find([anchor], start) is not None:
        return anchor
    lines = search.lines_starting_with(anchor.strip(), start)
    if len(lines) == 1:
        return lines.pop()
    if lines:
        problem = "several lines start with that. Put the whole line after `@@`"
    elif start:
        problem = "no such line follows the `@@` line before it. Put them in the file's order"
    else:
        problem = "the file has no such line. Put one of its lines after `@@`, or nothing"
    raise ToolError(
        f"Nothing was changed: {label} follows `@@ {one_line(anchor, 100)}`, but {problem}."
    )


def _explain_no_match(search: _LineSearch, chunk: Chunk) -> str:
    index = search.find(chunk.old_lines, 0)
    if index is None:
        nearest = describe_nearest_match(search.lines, "\n".join(chunk.old_lines))
        return f"does not match the file. Correct it, and send the whole patch again. {nearest}"
    if chunk.at_end:
        return f"matches at line {index + 1}, not at the end. Leave out `*** End of File`."
    return _explain_order(index)


def _explain_order(index: int) -> str:
    return (
        f"matches at line {index + 1}, which is before its `@@` line or the end of the chunk "
        "before it. Put the chunks in the file's order, and do not let them overlap."
    )


def _new_lines(chunk: Chunk, matched: list[str], ending: str) -> Iterator[str]:
    """Yield the lines that replace `matched`. Context lines stay as the file has them."""
    remaining = iter(matched)
    if matched:
        ending = _ending_of(matched[0])
    for line in chunk.lines:
        if line[0] == "+":
            yield line[1:] + ending
            continue
        old_line = next(remaining)
        ending = _ending_of(old_line)
        if line[0] == " ":
            yield old_line


def _ending_of(line: str) -> str:
    return "\r\n" if line.endswith("\r\n") else "\n"
