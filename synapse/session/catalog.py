"""Finding sessions. Only the two ends of each log are read."""

import json
import re
from contextlib import suppress
from pathlib import Path

from synapse.core.errors import InvalidError
from synapse.core.frozen import Frozen
from synapse.session.log import is_running
from synapse.store.files import lines_backwards

LAST = "last"

_SEE = "See: synapse session list"
_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}")


class Entry(Frozen):
    id: str
    title: str
    workspace: str
    status: str
    """Its last run's, or `running`, `interrupted` after a kill, or `unreadable`."""
    created: str
    updated: str


def checked_id(text: str) -> str:
    if text == LAST or not _ID.fullmatch(text):
        raise InvalidError(
            "usage",
            f"{text!r} cannot be a session's id.",
            hint="Use up to 128 letters, digits, dots, hyphens and underscores, but not `last`.",
        )
    return text


def entries(folder: Path) -> list[Entry]:
    """Newest first."""
    found = filter(None, map(entry_of, folder.glob("*.jsonl")))
    return sorted(found, key=lambda entry: (entry.updated, entry.id), reverse=True)


def find(folder: Path, reference: str, workspace: Path) -> str:
    """The id that is meant by an id, a row of the list, or `last`."""
    if reference != LAST and _ID.fullmatch(reference) and entry_of(folder / f"{reference}.jsonl"):
        return reference
    if reference == LAST:
        for entry in entries(folder):
            if entry.workspace == str(workspace):
                return entry.id
        message = f"There is no session of the workspace {workspace}."
    else:
        rows = entries(folder) if re.fullmatch("[1-9][0-9]{0,8}", reference) else []
        if rows and int(reference) <= len(rows):
            return rows[int(reference) - 1].id
        message = f"There is no session {reference!r}."
    hint = "Before a prompt, name the session or give --last." if " " in reference else _SEE
    raise InvalidError("no_session", message, hint=hint)


def entry_of(path: Path) -> Entry | None:
    """None if there is no such session, or its first line is not written yet."""
    try:
        with path.open("rb") as file:
            first = next((line for line in file if line.strip(b"\xef\xbb\xbf \t\r\n")), b"")
            if not first.endswith(b"\n"):
                return None
            header = json.loads(first)
            status, updated, workspace = _end_of(file.fileno())
        return Entry(
            path.stem,
            str(header["title"]),
            str(workspace or header["workspace"]),
            status or ("running" if is_running(path) else "interrupted"),
            str(header.get("timestamp", "")),
            updated,
        )
    except FileNotFoundError:
        return None
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return Entry(path.stem, "", "", "unreadable", "", "")


def _end_of(descriptor: int) -> tuple[str | None, str, str | None]:
    """The last run's status if it ended, the last record's time, and the last run's workspace."""
    updated = ""
    for line in lines_backwards(descriptor):
        with suppress(ValueError, AttributeError):
            record = json.loads(line)
            updated = updated or str(record.get("timestamp", ""))
            if record.get("type") in ("run", "result"):
                return record.get("status"), updated, record.get("workspace")
    return None, updated, None
