"""`memory export` and `memory import`: whole files, so that nothing of their form is lost."""

import io
import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from synapse.core import strict_json
from synapse.core.errors import InvalidError
from synapse.core.frozen import Frozen
from synapse.core.messages import Json
from synapse.core.redaction import holds_a_credential
from synapse.core.text import decode
from synapse.memory import notes
from synapse.memory.notes import Note
from synapse.memory.store import FOLDER, MAIN, Memory, Scope, appended, parse
from synapse.session import catalog
from synapse.session.log import documents_in, read_state

EXPORT_VERSION = 1
MAX_IMPORT_BYTES = 2**30

_TITLE = re.compile(r"\s*<!-- synapse memory export, version (\d{1,9}) -->")
_DIVIDER = re.compile(r"^<!-- file: (\w+) (.*) -->[ \t]*$\n?", re.MULTILINE)
_LIKE_A_DIVIDER = re.compile(r"^(?=\\*<!-- file: )", re.MULTILINE)
_ESCAPE = re.compile(r"^\\(?=\\*<!-- file: )", re.MULTILINE)
_NOTES_PATH = re.compile(rf"{MAIN}|{FOLDER}/[^/\0\n]{{1,80}}\.md")
_SESSIONS = "sessions"


class File(Frozen):
    scope: str
    path: str
    """From the scope's own folder."""
    text: str


def gather(memory: Memory, only: Scope | None, *, sessions: bool) -> list[File]:
    files = [
        File(
            scope,
            str(path.relative_to(memory.folder(scope))),
            _text(memory.read(scope, path), path),
        )
        for scope, path in memory.files(only)
    ]
    logs = sorted((memory.data_dir / _SESSIONS).glob("*.jsonl")) if sessions else []
    return files + [File("session", path.name, decode(path.read_bytes())) for path in logs]


def render(files: Sequence[File], form: str) -> str:
    if form == "json":
        document = {"version": EXPORT_VERSION, "files": list(map(vars, files))}
        return json.dumps(document, ensure_ascii=False, indent=2) + "\n"
    parts = [f"<!-- synapse memory export, version {EXPORT_VERSION} -->"]
    for file in files:
        parts.append(f"<!-- file: {file.scope} {file.path} -->")
        parts.append(_LIKE_A_DIVIDER.sub(r"\\", file.text))
    return "\n".join(parts) + "\n"


def read(data: bytes, name: str, only: Scope | None) -> list[File]:
    """An export's files, of one scope or all. Any other Markdown counts as that scope's notes."""
    text = _text(data, name)
    text = text if "\n" in text else text.replace("\r", "\n")
    try:
        if len(data) > MAX_IMPORT_BYTES:
            raise ValueError("it is larger than 1 GiB")
        if name.lower().endswith(".json") or re.match(r'\s*(\{|\[\s*[{"\]])', text):
            files = _from_json(strict_json.parse(text))
        elif title := _TITLE.match(text):
            _check_version(int(title[1]))
            files = list(_from_markdown(text))
        else:
            files = [File(only or "project", MAIN, text)] if text.strip() else []
        for file in files:
            _check_place(file)
        if len({(file.scope, file.path) for file in files}) < len(files):
            raise ValueError("it holds a file twice")
    except ValueError as error:
        raise InvalidError("input", f"Cannot import {name}: {error}.") from None
    return [file for file in files if only in (None, file.scope)]


def merge(memory: Memory, files: Sequence[File]) -> Json:
    """Add what is missing, and change nothing that is there. All is checked before a write."""
    kept: list[tuple[Scope, File]] = [
        ("user" if file.scope == "user" else "project", file)
        for file in files
        if file.scope != "session"
    ]
    logs = {memory.data_dir / _SESSIONS / f.path: f.text for f in files if f.scope == "session"}
    logs = {path: text for path, text in logs.items() if not os.path.lexists(path)}
    for path, text in logs.items():
        read_state(documents_in(io.BytesIO(text.encode()), Path(path.name)), Path(path.name))
    _plan(memory, kept)  # Locking makes folders, which an import that fails must not leave.
    with memory.locking(scope for scope, _ in kept):
        writes, added, skipped = _plan(memory, kept)
        for scope, path, data in writes:
            memory.write(scope, path, data)
    for path, text in logs.items():
        memory.write("user", path, text.encode())
    suspect = (note.id for note in added if holds_a_credential(note.text))
    return {
        "imported": len(added),
        "for_the_user": sum(note.scope == "user" for note in added),
        "skipped": skipped,
        "sessions": len(logs),
        "warnings": [f"A note seems to hold a secret: synapse memory remove {n}" for n in suspect],
    }


def _plan(
    memory: Memory, files: Sequence[tuple[Scope, File]]
) -> tuple[list[tuple[Scope, Path, bytes]], list[Note], int]:
    headings: dict[tuple[str, str], set[str]] = {}
    for note in memory.notes(lambda _: None):
        headings.setdefault((note.scope, notes.gist(note.text)), set()).add(note.section)

    def is_new(note: Note) -> bool:
        """The same words under two different headings are two notes."""
        known = headings.get((note.scope, notes.gist(note.text)))
        return not known or (bool(note.section) and known.isdisjoint(("", note.section)))

    writes, added, skipped = [], list[Note](), 0
    for scope, file in files:
        path = memory.folder(scope) / file.path
        data, given = memory.read(scope, path), parse(file.text, scope, path)
        new = list(filter(is_new, given))
        if not data.strip() and len(new) == len(given):
            writes.append((scope, path, file.text.encode()))
        elif new:
            writes.append((scope, path, appended(data, new)[0]))
        added, skipped = added + new, skipped + len(given) - len(new)
    return writes, added, skipped


def _from_json(document: object) -> list[File]:
    if not (isinstance(document, dict) and isinstance(document.get("files"), list)):
        raise ValueError("it is JSON, but not what `synapse memory export` writes")
    _check_version(document.get("version"))
    files = []
    for number, entry in enumerate(document["files"]):
        values = [isinstance(entry, dict) and entry.get(key) for key in ("scope", "path", "text")]
        if not all(isinstance(value, str) for value in values):
            raise ValueError(f"files[{number}] needs a scope, a path and a text")
        files.append(File(*map(str, values)))
    return files


def _from_markdown(text: str) -> Iterator[File]:
    _, *parts = _DIVIDER.split(text)
    for scope, path, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        yield File(scope, path, _ESCAPE.sub("", body.removesuffix("\n")))


def _check_version(version: object) -> None:
    if version != EXPORT_VERSION:
        raise ValueError(f"this Synapse reads exports of version {EXPORT_VERSION} only")


def _check_place(file: File) -> None:
    """An export is untrusted, and must not name a config or instruction file."""
    if file.scope == "session" and file.path.endswith(".jsonl"):
        catalog.checked_id(file.path.removesuffix(".jsonl"))
    elif file.scope not in ("project", "user") or not _NOTES_PATH.fullmatch(file.path):
        raise ValueError(f"{file.path!r} in the scope {file.scope!r} is not a memory file")
    if b"\0" in (file.path + file.text).encode():
        raise ValueError(f"{file.path} holds a NUL")


def _text(data: bytes, name: object) -> str:
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError:
        raise InvalidError("input", f"{name} is not saved as UTF-8.") from None
