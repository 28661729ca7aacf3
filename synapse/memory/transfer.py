"""Exporting and importing memory, for `memory export` and `memory import`.

An export contains whole files and not single notes, so that none of their formatting is lost.
"""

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
from synapse.core.redaction import contains_credential
from synapse.core.text import decode
from synapse.memory import notes
from synapse.memory.notes import Note
from synapse.memory.store import FOLDER, MAIN, Memory, Scope, append_notes, parse
from synapse.session import catalog
from synapse.session.log import parse_lines, read_state

EXPORT_VERSION = 1
MAX_IMPORT_BYTES = 2**30

# A Markdown export has a title, then a divider before each file. A line of a file that looks like a
# divider is escaped with a backslash.
_TITLE = re.compile(r"\s*<!-- synapse memory export, version (\d{1,9}) -->")
_DIVIDER = re.compile(r"^<!-- file: (\w+) (.*) -->[ \t]*$\n?", re.MULTILINE)
_LIKE_A_DIVIDER = re.compile(r"^(?=\\*<!-- file: )", re.MULTILINE)
_ESCAPE = re.compile(r"^\\(?=\\*<!-- file: )", re.MULTILINE)
_NOTES_PATH = re.compile(rf"{MAIN}|{FOLDER}/[^/\0\n]{{1,80}}\.md")
_SESSIONS = "sessions"


class ExportedFile(Frozen):
    """One file in an export: a memory file, or a session log."""

    scope: str
    """One of `project`, `user` and `session`."""
    path: str
    """The path, relative to the scope's folder."""
    text: str


class _MergePlan(Frozen):
    writes: list[tuple[Scope, Path, bytes]]
    added: list[Note]
    skipped: int


def gather(memory: Memory, only: Scope | None, *, sessions: bool) -> list[ExportedFile]:
    """Read the memory files of one scope or of all, and with `sessions` the session logs too."""
    files = []
    for scope, path in memory.files(only):
        relative_path = str(path.relative_to(memory.folder(scope)))
        text = _decode_strictly(memory.read(scope, path), path)
        files.append(ExportedFile(scope, relative_path, text))
    if sessions:
        for path in sorted((memory.data_dir / _SESSIONS).glob("*.jsonl")):
            files.append(ExportedFile("session", path.name, decode(path.read_bytes())))
    return files


def render(files: Sequence[ExportedFile], form: str) -> str:
    """Return an export of `files`: JSON if `form` is `json`, and otherwise Markdown."""
    if form == "json":
        document = {"version": EXPORT_VERSION, "files": [vars(file) for file in files]}
        return json.dumps(document, ensure_ascii=False, indent=2) + "\n"
    parts = [f"<!-- synapse memory export, version {EXPORT_VERSION} -->"]
    for file in files:
        parts.append(f"<!-- file: {file.scope} {file.path} -->")
        parts.append(_LIKE_A_DIVIDER.sub(r"\\", file.text))
    return "\n".join(parts) + "\n"


def read(data: bytes, name: str, only: Scope | None) -> list[ExportedFile]:
    """Parse and validate the export called `name`, and return its files of one scope or of all.

    Markdown that is not an export is taken as notes for that scope, by default the project's.
    """
    text = _decode_strictly(data, name)
    if "\n" not in text:
        text = text.replace("\r", "\n")
    try:
        if len(data) > MAX_IMPORT_BYTES:
            raise ValueError("it is larger than 1 GiB")
        files = _parse_export(text, name, only or "project")
        for file in files:
            _check_file(file)
        if len({(file.scope, file.path) for file in files}) < len(files):
            raise ValueError("it holds a file twice")
    except ValueError as error:
        raise InvalidError("input", f"Cannot import {name}: {error}.") from None
    return [file for file in files if only is None or file.scope == only]


def merge(memory: Memory, files: Sequence[ExportedFile]) -> Json:
    """Add the notes and sessions in `files` that are missing, and return a summary.

    Nothing that exists is changed, and everything is checked before the first write.
    """
    note_files: list[tuple[Scope, ExportedFile]] = []
    for file in files:
        if file.scope == "user":
            note_files.append(("user", file))
        elif file.scope != "session":
            note_files.append(("project", file))
    logs = _new_session_logs(memory, files)
    # Plan once just to check: locking creates folders, which a failed import must not leave behind.
    _plan_merge(memory, note_files)
    with memory.locking(scope for scope, _ in note_files):
        plan = _plan_merge(memory, note_files)
        for scope, path, data in plan.writes:
            memory.write(scope, path, data)
    for path, text in logs.items():
        memory.write("user", path, text.encode())
    return {
        "imported": len(plan.added),
        "for_the_user": sum(note.scope == "user" for note in plan.added),
        "skipped": plan.skipped,
        "sessions": len(logs),
        "warnings": [
            f"A note seems to hold a secret: synapse memory remove {note.id}"
            for note in plan.added
            if contains_credential(note.text)
        ],
    }


def _new_session_logs(memory: Memory, files: Sequence[ExportedFile]) -> dict[Path, str]:
    """Return the text of each session log that does not exist yet. Raise if one is invalid."""
    logs = {}
    for file in files:
        path = memory.data_dir / _SESSIONS / file.path
        if file.scope == "session" and not os.path.lexists(path):
            logs[path] = file.text
    for path, text in logs.items():
        name = Path(path.name)
        read_state(parse_lines(io.BytesIO(text.encode()), name), name)
    return logs


def _plan_merge(memory: Memory, files: Sequence[tuple[Scope, ExportedFile]]) -> _MergePlan:
    """Work out which notes are new, and what to write to add them. Nothing is written."""
    sections_by_note: dict[tuple[str, str], set[str]] = {}
    for note in memory.notes(lambda _: None):
        key = (note.scope, notes.duplicate_key(note.text))
        sections_by_note.setdefault(key, set()).add(note.section)

    def is_new(note: Note) -> bool:
        sections = sections_by_note.get((note.scope, notes.duplicate_key(note.text)))
        if not sections:
            return True
        # The same text under two different headings is two notes. No heading matches any heading.
        return bool(note.section) and sections.isdisjoint(("", note.section))

    writes = []
    added: list[Note] = []
    skipped = 0
    for scope, file in files:
        path = memory.folder(scope) / file.path
        existing = memory.read(scope, path)
        incoming = parse(file.text, scope, path)
        new_notes = [note for note in incoming if is_new(note)]
        if not existing.strip() and len(new_notes) == len(incoming):
            writes.append((scope, path, file.text.encode()))
        elif new_notes:
            data, _ = append_notes(existing, new_notes)
            writes.append((scope, path, data))
        added += new_notes
        skipped += len(incoming) - len(new_notes)
    return _MergePlan(writes, added, skipped)


def _parse_export(text: str, name: str, default_scope: Scope) -> list[ExportedFile]:
    looks_like_json = re.match(r'\s*(\{|\[\s*[{"\]])', text)
    if name.lower().endswith(".json") or looks_like_json:
        return _from_json(strict_json.parse(text))
    if title := _TITLE.match(text):
        _check_version(int(title[1]))
        return list(_from_markdown(text))
    if not text.strip():
        return []
    return [ExportedFile(default_scope, MAIN, text)]


def _from_json(document: object) -> list[ExportedFile]:
    if not (isinstance(document, dict) and isinstance(document.get("files"), list)):
        raise ValueError("it is JSON, but not what `synapse memory export` writes")
    _check_version(document.get("version"))
    files = []
    for index, entry in enumerate(document["files"]):
        match entry:
            case {"scope": str(scope), "path": str(path), "text": str(text)}:
                files.append(ExportedFile(scope, path, text))
            case _:
                raise ValueError(f"files[{index}] needs a scope, a path and a text")
    return files


def _from_markdown(text: str) -> Iterator[ExportedFile]:
    # After the title, splitting gives three parts a file: the divider's two groups, and the body.
    _, *parts = _DIVIDER.split(text)
    for scope, path, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        yield ExportedFile(scope, path, _ESCAPE.sub("", body.removesuffix("\n")))


def _check_version(version: object) -> None:
    if version != EXPORT_VERSION:
        raise ValueError(f"this Synapse reads exports of version {EXPORT_VERSION} only")


def _check_file(file: ExportedFile) -> None:
    """Raise an error unless `file` is a memory file or a session log.

    An export is untrusted, and must not be able to write a config or instruction file.
    """
    if file.scope == "session" and file.path.endswith(".jsonl"):
        catalog.checked_id(file.path.removesuffix(".jsonl"))
    elif file.scope not in ("project", "user") or not _NOTES_PATH.fullmatch(file.path):
        raise ValueError(f"{file.path!r} in the scope {file.scope!r} is not a memory file")
    if b"\0" in (file.path + file.text).encode():
        raise ValueError(f"{file.path} holds a NUL")


def _decode_strictly(data: bytes, name: object) -> str:
    """Decode UTF-8 and normalize CRLF. Raise `InvalidError` instead of replacing bad bytes."""
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError:
        raise InvalidError("input", f"{name} is not saved as UTF-8.") from None
