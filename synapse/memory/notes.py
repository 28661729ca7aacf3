"""A memory file is ordinary Markdown, and each list item or paragraph in it is a note."""

import hashlib
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from synapse.core.messages import Json

MEMORY_VERSION = 1
HEADER = f"<!-- synapse memory, version {MEMORY_VERSION} -->\n"
GENERAL = "Notes"
"""The heading for notes that belong under none of the writer's own."""

_BULLET = r"(?:[-*+]|\d{1,9}[.)])[ \t\xa0]"
_HEADING = r"\#{1,6}[ \t]"
# Atomic groups, since Python before 3.11.5 matches `(?:…)*+` wrongly.
_BLANKS = r"(?>(?:[ \t]*\n)*)"
_COMMENT = r"<!--(?>(?:(?!-->|\n<!--)[\s\S])*)-->"
_FENCE = "(?:" + "|".join(rf"{f}.*(?>(?:\n(?!{f}).*)*)(?:\n.*)?" for f in ("```", "~~~")) + ")"
_BLOCK = re.compile(
    rf"""^(?: (?P<heading>{_HEADING}).*
            | (?: <!--.*--> | {_COMMENT} | [-*_=]{{3,}} )[ \t]*$
            | (?: {_FENCE} | (?P<bullet>[ \t]*{_BULLET}).* | [ \t]*\S.* )
           (?>(?: \n{_BLANKS}[ \t]+\S.*
                | (?: \n | (?<=:)\n{_BLANKS} ){_FENCE}
                | \n(?!{_BULLET}|{_HEADING}|<!--(?!.*-->))\S.*
              )*)
         )""",
    re.MULTILINE | re.VERBOSE,
)
_ORIGIN = re.compile(r"<!-- (\d{4}-\d\d-\d\d)(?: session:(\S+))? -->")
_NO_NOTE = re.compile(r"<!--(?>(?:(?!-->).)*)-->|[-*_= ]{3,}", re.DOTALL)
_INDENT = re.compile(r"\n(?: {1,2}|\t)")
_VERSION = re.compile(r"\s*<!-- synapse memory, version (\d{1,9}) -->")


class Note(NamedTuple):
    """A tuple, because a search makes one for every note there is."""

    scope: str
    path: Path
    line: int
    lines: int
    text: str
    section: str = ""
    date: str | None = None
    session: str | None = None

    @property
    def id(self) -> str:
        """From its words and headings, so that it outlasts edits around it."""
        words = f"{self.scope}\n{self.section}\n{self.text}".encode(errors="replace")
        return hashlib.sha256(words).hexdigest()[:12]

    def to_json(self) -> Json:
        fields = {"id": self.id, **self._asdict(), "path": str(self.path)}
        return {key: value for key, value in fields.items() if key != "lines"}


def parse(text: str, scope: str, path: Path) -> Iterator[Note]:
    """Raises ValueError for a format that a later release wrote."""
    if (version := _VERSION.match(text)) and int(version[1]) > MEMORY_VERSION:
        raise ValueError(f"it has version {version[1]}, and this Synapse reads {MEMORY_VERSION}")
    line, position, section = 1, 0, ""
    headings, top = dict[int, str](), top_level(text)
    for block in _BLOCK.finditer(text):
        start, body, (heading, bullet) = block.start(), block[0], block.groups()
        line += text.count("\n", position, start)
        position, lines = start, body.count("\n") + 1
        if heading:
            level, title = len(heading) - 1, body[len(heading) :].strip()
            headings = {above: words for above, words in headings.items() if above < level}
            headings |= {level: title} if level >= top and title != GENERAL else {}
            section = " > ".join(headings.values())
        elif bullet or not _NO_NOTE.fullmatch(body.strip()):
            date = session = None
            if origin := "<!-- " in body and _ORIGIN.match(body, body.rfind("<!-- ")):
                date, session = origin.groups()
                body = body[: origin.start()].removesuffix(" ") + body[origin.end() :]
            if bullet:
                body = body[len(bullet) :]
                body = _INDENT.sub("\n", body) if lines > 1 else body
            if body := body.strip():
                yield Note(scope, path, line, lines, body, section, date, session)


def top_level(text: str) -> int:
    """Of the headings that label notes. A file's only title says nothing about any one note."""
    if text.count("\n# ") + text.startswith("# ") < 2:
        return 2
    return 1 if sum(block["heading"] == "# " for block in _BLOCK.finditer(text)) > 1 else 2


def item(text: str) -> str:
    """As a list item, in which nothing can start a heading or another note."""
    return "- " + re.sub(r"\n(?=.)", "\n  ", text)


def written(note: Note) -> str:
    source = f" session:{note.session}" if note.session else ""
    gap = "\n  " if note.text.endswith(("\n```", "\n~~~")) else " "  # Or the fence stays open.
    return item(note.text) + (f"{gap}<!-- {note.date}{source} -->" if note.date else "")


def tidy(text: str) -> str:
    return "\n".join(line.rstrip() for line in text.strip().splitlines())


def gist(text: str) -> str:
    """What two notes have in common if they are the same note. `-d` is not `-D`."""
    words = unicodedata.normalize("NFC", text).strip().rstrip(".。").split()
    return " ".join(word if re.match(r"`?-\w", word) else word.casefold() for word in words)
