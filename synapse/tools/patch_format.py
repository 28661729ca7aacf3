"""Parses the patches that `apply_patch` takes, from `*** Begin Patch` to `*** End Patch`."""

import re
from typing import Literal

from synapse.agent.habits.signs import PATCH_END, PATCH_START
from synapse.core.errors import ToolError
from synapse.core.frozen import Frozen
from synapse.core.text import one_line

_MOVE = "*** Move to:"
_END_OF_FILE = "*** End of File"
_NO_NEWLINE = "\\ No newline at end of file"
_HEADERS: dict[str, "Kind"] = {
    "*** Add File:": "add",
    "*** Delete File:": "delete",
    "*** Update File:": "update",
}
_LINE_NUMBERS = re.compile(r"@@ -\d+(,\d+)? \+\d+(,\d+)? @@")
_MAX_PARTS = 2000

Kind = Literal["add", "delete", "update"]


class Chunk(Frozen):
    """One change to a file, with the lines around it."""

    anchors: tuple[str, ...]
    """The lines to find first, one after the other."""
    lines: tuple[str, ...]
    """Each starts with a space, `-` or `+`."""
    at_end: bool = False

    @property
    def old_lines(self) -> list[str]:
        """The lines that it expects in the file."""
        return [line[1:] for line in self.lines if line[0] != "+"]

    @property
    def new_lines(self) -> list[str]:
        """The lines that take the place of `old_lines`."""
        return [line[1:] for line in self.lines if line[0] != "-"]

    @property
    def added_text(self) -> str:
        """The lines that it adds, as one text."""
        return "\n".join(line[1:] for line in self.lines if line[0] == "+")


class FilePatch(Frozen):
    """What a patch does to one file."""

    kind: Kind
    path: str
    content: str = ""
    """The text of a file that is added."""
    move_to: str | None = None
    chunks: tuple[Chunk, ...] = ()


def parse_patch(text: str) -> list[FilePatch]:
    """Return what a patch does to each file, in order. Raise `ToolError` if it is malformed."""
    lines = _body(text)
    if sum(line.startswith(("@@", "***")) for line in lines) > _MAX_PARTS:
        raise _malformed(f"it has over {_MAX_PARTS:,} files and chunks. Split it into several")
    sections: list[list[str]] = []
    for line in lines:
        if line.startswith(tuple(_HEADERS)):
            sections.append([line])
        elif sections:
            sections[-1].append(line)
        elif line.strip():
            raise _expected_header(f"{_quoted(line)} belongs to no file")
    if not sections:
        raise _expected_header("it names no file")
    return [_parse_file(header, body) for header, *body in sections]


def _body(text: str) -> list[str]:
    """Return the lines between the markers. A code fence or a heredoc may stand around those."""
    lines = text.removeprefix("\ufeff").strip().replace("\r\n", "\n").split("\n")
    if lines[0].startswith("```") or "<<" in lines[0]:
        lines = lines[1:]
        if lines and lines[-1].strip() != PATCH_END:
            lines.pop()
        lines = "\n".join(lines).strip().split("\n")
    if lines[0].strip() != PATCH_START:
        raise _expected_header(
            f"its first line must be `{PATCH_START}`, and its last `{PATCH_END}`"
        )
    if lines[-1].strip() != PATCH_END:
        problem = f"its last line must be `{PATCH_END}`"
        raise _malformed(f"{problem}. If it was cut off, send smaller patches")
    # Models also send several patches in one call.
    return [line for line in lines[1:-1] if line.rstrip() not in (PATCH_START, PATCH_END)]


def _parse_file(header: str, body: list[str]) -> FilePatch:
    label, _, rest = header.partition(":")
    kind = _HEADERS[f"{label}:"]
    path = _path(header, rest)
    body = _without_trailing_blanks([line for line in body if line != _NO_NEWLINE])
    if kind == "add":
        return FilePatch(kind, path, content=_added_content(path, body))
    if kind == "delete":
        if body:
            raise _malformed(f"lines follow `{header}`. Leave them out")
        return FilePatch(kind, path)
    move_to = None
    if body and body[0].startswith(_MOVE):
        move_to = _path(body[0], body[0].removeprefix(_MOVE))
        body = body[1:]
    chunks = _parse_chunks(path, body)
    has_change = any(line[0] != " " for chunk in chunks for line in chunk.lines)
    if not (has_change or move_to):
        raise _malformed(f"it changes nothing in {path}. Start the changed lines with `-` or `+`")
    return FilePatch(kind, path, move_to=move_to, chunks=chunks)


def _path(line: str, text: str) -> str:
    path = text.strip()
    if not path or path.endswith("/") or "\0" in path:
        raise _malformed(f"{_quoted(line)} names no file. Put a file's path after the colon")
    return path


def _added_content(path: str, body: list[str]) -> str:
    lines = [line for line in body if line.rstrip() != _END_OF_FILE]
    for line in lines:
        if line and not line.startswith("+"):
            raise _malformed(f"{path} has the line {_quoted(line)}. Start each line with `+`")
    return "".join(line[1:] + "\n" for line in lines)


def _parse_chunks(path: str, body: list[str]) -> tuple[Chunk, ...]:
    chunks: list[Chunk] = []
    anchors: list[str] = []
    lines: list[str] = []

    def end_chunk(*, at_end: bool = False) -> None:
        # An empty line is context that has lost its space, unless it only separates two chunks.
        marked = tuple(line or " " for line in _without_trailing_blanks(lines))
        lines.clear()
        if marked:
            chunks.append(Chunk(tuple(anchors), marked, at_end))
            anchors.clear()

    for line in body:
        if line.startswith("@@"):
            end_chunk()
            anchor = line[2:].rstrip().removesuffix("@@").removeprefix(" ")
            if anchor.strip() and not _LINE_NUMBERS.match(line):
                anchors.append(anchor)
        elif line.rstrip() == _END_OF_FILE:
            end_chunk(at_end=True)
        elif line[:1] in ("", " ", "-", "+"):
            lines.append(line)
        else:
            raise _malformed(
                f"chunk {len(chunks) + 1} of {path} has the line {_quoted(line)}. "
                "Start each line with a space, `-` or `+`"
            )
    end_chunk()
    return tuple(chunks)


def _without_trailing_blanks(lines: list[str]) -> list[str]:
    end = len(lines)
    while end and not lines[end - 1]:
        end -= 1
    return lines[:end]


def _quoted(line: str) -> str:
    return f"`{one_line(line, 100)}`"


def _expected_header(problem: str) -> ToolError:
    headers = ", ".join(f"`{header} PATH`" for header in _HEADERS)
    return _malformed(f"{problem}. Start each file with one of {headers}")


def _malformed(problem: str) -> ToolError:
    return ToolError(f"Nothing was changed, since the patch is malformed: {problem}.")
