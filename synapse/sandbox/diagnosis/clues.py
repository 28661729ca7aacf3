"""Finds in a failed command's output what the command says that it lacked.

The model can write any output, so a clue is only a claim.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice
from pathlib import Path

from synapse.core.frozen import Frozen
from synapse.policy.network import canonical_host
from synapse.sandbox.diagnosis.table import Kind, Row, load_table
from synapse.sandbox.mounts import MASK_FILE

_MAX_LINE_LENGTH = 1000
_MAX_LINES_A_WORDING = 20
_MAX_MASKED_FILES = 200
_QUOTES = "'\"`\u2018\u2019"
_FIELD = re.compile(r"\{(\w+)\}")
_FIELDS = {
    # Only an absolute or a quoted path can hold a space.
    "path": (
        r"(?!ENOENT:|EROFS:)"  # Node.js puts these where other programs put the path.
        rf"(?<![^\s{_QUOTES}(=])(?P<subject>/[^:{_QUOTES}]{{1,300}}"
        rf"|(?<=[{_QUOTES}])[^:{_QUOTES}]{{1,300}}(?=[{_QUOTES}])|[^\s:{_QUOTES}]{{1,300}})"
    ),
    "program": r"(?<![\w./+-])(?P<subject>\w[\w.+-]{0,60})(?![\w./+-])",
    "name": r"\$?\b(?P<subject>(?-i:[A-Z][A-Z0-9_]{2,80}))\b",
    "host": r"(?P<subject>\[[0-9a-f:]{2,39}\]|::1|[\w.-]{1,253})",
    "port": r"(?P<port>[0-9]{1,5})\b",
}


class Clue(Frozen):
    """One thing that a command seems to have lacked."""

    kind: Kind
    subject: str = ""
    """The path, program, variable or host, if the output names it."""
    port: int | None = None


def find_clues(command: str, output: str) -> list[Clue]:
    """Return the clues that the wordings of the table find."""
    lower_output = output.lower()
    clues: list[Clue] = []
    for row in load_table().rows:
        if not row.needs or any(text.lower() in lower_output for text in row.needs):
            clues += _read(row, f"{command}\n{output}" if row.in_command else output)
    return _without_vague(list(dict.fromkeys(clues)))


def masked_file_clues(command: str, output: str, masked: Iterable[Path]) -> list[Clue]:
    """Return a clue for each masked file that the command or its output names or shows."""
    text = f"{command}\n{output}"
    paths = list(islice(masked, _MAX_MASKED_FILES))
    named = [path for path in paths if _names_file(text, path.name)]
    if not named and MASK_FILE.read_text("utf-8").strip() in output:
        named = paths
    return [Clue("masked_file", str(path)) for path in named]


def _names_file(text: str, name: str) -> bool:
    """Say whether `text` holds a file's name, and not `process.env` or `.env.example`."""
    pattern = rf"(?<![\w.)\]-]){re.escape(name)}(?![\w(-]|\.\w)"
    return name in text and bool(re.search(pattern, text))


def _read(row: Row, text: str) -> Iterator[Clue]:
    lower_text = text.lower()
    for wording in row.wordings:
        fixed_text = max(_FIELD.split(wording)[::2], key=len).lower()
        if fixed_text not in lower_text:
            continue
        lines = dict.fromkeys(line for line in text.splitlines() if fixed_text in line.lower())
        for line in islice(reversed(lines), _MAX_LINES_A_WORDING):
            match = _pattern(wording).search(line[:_MAX_LINE_LENGTH])
            if match and (clue := _clue(row.kind, match)):
                yield clue


@cache
def _pattern(wording: str) -> re.Pattern[str]:
    pattern = ""
    for index, part in enumerate(_FIELD.split(wording)):
        if index % 2 == 0:
            pattern += re.escape(part)
        elif part == "any":
            pattern += ".{0,200}?"
        else:
            pattern += f"[{_QUOTES}]?{_FIELDS[part]}[{_QUOTES}]?"
    return re.compile(pattern, re.IGNORECASE)


def _clue(kind: Kind, match: re.Match[str]) -> Clue | None:
    """Return the clue of a match, or None if what it names cannot be real."""
    fields = match.groupdict()
    subject = fields.get("subject", "").strip()
    if not subject.isprintable():
        return None
    if kind != "connection":
        return Clue(kind, subject)
    port = int(fields["port"]) if "port" in fields else None
    if port is not None and not 0 < port < 2**16:
        return None
    try:
        return Clue(kind, canonical_host(subject), port)
    except ValueError:
        return None


def _without_vague(clues: list[Clue]) -> list[Clue]:
    """Drop the clues on the network that another one states more exactly."""
    connections = [clue for clue in clues if clue.kind == "connection"]
    if not connections:
        return clues
    vague = [Clue("connection", clue.subject) for clue in connections if clue.port]
    vague += [Clue("refused_connection"), Clue("no_route")]
    return [clue for clue in clues if clue not in vague]
