"""The memory files of a project and of the user: reading them, and changing them without loss."""

import os
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import date
from pathlib import Path
from typing import Literal

from synapse.core.errors import InvalidError
from synapse.core.frozen import Frozen
from synapse.core.redaction import Redactor, holds_a_credential
from synapse.core.text import decode
from synapse.memory import notes
from synapse.memory.notes import Note
from synapse.store.files import locked, make_private_folder, opened_folder
from synapse.workspace.files import (
    make_folder,
    open_file,
    parent_of,
    passes_through,
    real,
    write_file,
)

Scope = Literal["project", "user"]
SCOPES: tuple[Scope, ...] = ("project", "user")
MAIN = "MEMORY.md"
FOLDER = "memory"
MAX_NOTE = 8000
MAX_FILE_BYTES = 64 * 2**20

_DATED = re.compile(r"(\d{4}-\d\d-\d\d)\.md")


class Memory(Frozen):
    root: Path
    data_dir: Path

    @property
    def scopes(self) -> tuple[Scope, ...]:
        """In the home directory, `.synapse` is the user's, and there is no project."""
        return ("user",) if real(self.root / ".synapse") == self.data_dir else SCOPES

    def folder(self, scope: Scope) -> Path:
        if scope not in self.scopes:
            message = f"{self.root} is no project: its .synapse is the data directory."
            raise InvalidError("workspace", message, hint="Use --scope user, or go to a project.")
        return self.root / ".synapse" if scope == "project" else self.data_dir

    def files(self, only: Scope | None = None) -> list[tuple[Scope, Path]]:
        found: list[tuple[Scope, Path]] = []
        for scope in (only,) if only else self.scopes:
            top, names = self.folder(scope), []
            with suppress(OSError):
                names = sorted(name for name in os.listdir(top / FOLDER) if name.endswith(".md"))
            paths = [top / MAIN, *(top / FOLDER / name for name in names)]
            found += [(scope, path) for path in paths if os.path.lexists(path)]
        return found

    def notes(self, warn: Callable[[str], None], only: Scope | None = None) -> list[Note]:
        """A file that cannot be read is a warning, and does not take the others with it."""
        found: list[Note] = []
        for scope, path in self.files(only):
            try:
                text = decode(self.read(scope, path))
                found += parse(text, scope, path)
            except InvalidError as error:
                warn(error.message)
                continue
            if "\ufffd" in text:
                warn(f"{path} holds bytes that are not UTF-8, which were replaced.")
        return found

    def read(self, scope: Scope, path: Path) -> bytes:
        """A missing file counts as an empty one."""
        try:
            with open_file(self._target(scope, path)) as file:
                data = file.read(MAX_FILE_BYTES + 1)
        except FileNotFoundError:
            return b""
        except OSError as error:
            raise _unreadable(path, str(error.strerror)) from None
        if len(data) > MAX_FILE_BYTES:
            raise _unreadable(path, "it is larger than 64 MiB")
        if b"\0" in data:
            raise _unreadable(path, "it is UTF-16 or binary; save it as UTF-8")
        if b"\n" not in data and b"\r" in data:
            raise _unreadable(path, "its lines end in CR alone; save it with LF or CRLF")
        return data

    def write(self, scope: Scope, path: Path, data: bytes) -> None:
        """The caller holds the lock."""
        target = self._target(scope, path)
        if scope == "user":
            make_private_folder(target.parent)
        write_file(target, data, 0o600 if scope == "user" else 0o666)

    @contextmanager
    def locking(self, scopes: Iterable[Scope]) -> Iterator[None]:
        with ExitStack() as stack:
            for scope in sorted(set(scopes)):
                folder = self._target(scope, self.folder(scope))
                (make_private_folder if scope == "user" else make_folder)(folder)
                stack.enter_context(locked(stack.enter_context(opened_folder(folder))))
            yield

    def add(self, text: str, scope: Scope, session: str | None = None) -> tuple[Note, bool]:
        """The note, and whether it is new. An agent's notes for the user go into dated files."""
        today, text = date.today().isoformat(), notes.tidy(text)
        name = f"{FOLDER}/{today}.md" if session and scope == "user" else MAIN
        path, gist = self.folder(scope) / name, notes.gist(text)
        with self.locking([scope]):
            for known in self.notes(lambda _: None, scope):
                if notes.gist(known.text) == gist:
                    return known, False
            note = Note(scope, path, 0, 0, text, "", today, session)
            data, [note] = appended(self.read(scope, path), [note])
            self.write(scope, path, data)
        return note, True

    def remove(self, note_id: str) -> list[Note]:
        """Every other byte of the file stays."""
        files = [(s, path) for s, path in self.files() if self._named(note_id, s, path)[1]]
        removed = []
        with self.locking(scope for scope, _ in files):
            for scope, path in files:
                data, found = self._named(note_id, scope, path)
                mark = BOM_UTF8 if data.startswith(BOM_UTF8) else b""
                lines = re.findall(rb".*\n|.+", data.removeprefix(mark))
                for note in reversed(found):
                    del lines[note.line - 1 : note.line - 1 + note.lines]
                self.write(scope, path, mark + b"".join(lines))
                removed += found
        if not removed:
            hint = "See the ids with: synapse memory list"
            raise InvalidError("no_note", f"There is no note {note_id!r}.", hint=hint)
        return removed

    def prune(self, days: int, only: Scope | None, *, delete: bool) -> list[Path]:
        """The files that are named for a day more than `days` ago. No link is followed."""
        old = [
            (scope, path)
            for scope, path in self.files(only)
            if real(path) == path and path.is_file() and _age(path.name) > days
        ]
        with self.locking(scope for scope, _ in old if delete):
            for _, path in old if delete else ():
                with suppress(FileNotFoundError), parent_of(path) as folder:
                    os.unlink(path.name, dir_fd=folder)
        return [path for _, path in old]

    def _named(self, note_id: str, scope: Scope, path: Path) -> tuple[bytes, list[Note]]:
        with suppress(InvalidError):
            data = self.read(scope, path)
            return data, [note for note in parse(decode(data), scope, path) if note.id == note_id]
        return b"", []

    def _target(self, scope: Scope, path: Path) -> Path:
        """The user's own links are followed. Through a repository's we would write anywhere."""
        target = real(path)
        if target != path and (
            scope == "project" or passes_through(path, [self.root], but=[self.data_dir])
        ):
            raise _unreadable(path, "it is reached through a link in the workspace")
        return target


def refuse_unfit(text: str, redact: Redactor) -> None:
    if not text.strip():
        raise InvalidError("usage", "The note is empty.")
    if len(text) > MAX_NOTE:
        raise InvalidError("usage", f"A note may have {MAX_NOTE:,} characters. Split this one.")
    if "\0" in text or text != text.encode(errors="replace").decode():
        raise InvalidError("usage", "The note holds a NUL, or bytes that are not UTF-8.")
    if redact(text) != text or "[REDACTED:" in text or holds_a_credential(text):
        raise InvalidError(
            "secret",
            "The note seems to hold a secret, and memory is committed and sent to models.",
            hint="Say where the secret is kept, and leave out its value.",
        )


def parse(text: str, scope: str, path: Path) -> list[Note]:
    try:
        return list(notes.parse(text, scope, path))
    except ValueError as error:
        raise _unreadable(path, str(error)) from None


def appended(data: bytes, new: Sequence[Note]) -> tuple[bytes, list[Note]]:
    """A file with notes at its end, in its own line ends, and those notes as they now lie."""
    scope, path, text = new[0].scope, new[0].path, decode(data)
    probe = parse(f"{text}\n\n- probe", scope, path)[-1]
    if probe.text != "probe":
        raise _unreadable(path, "it ends inside a code fence, which would swallow a new note")
    section = probe.section
    tail = "\n" if text and not text.endswith("\n") else ""
    tail += "" if text.strip() else notes.HEADER + "\n"
    top = notes.top_level(text)
    for note in new:
        if note.section != section:
            section = note.section
            tail += f"\n{'#' * top} {section or notes.GENERAL}\n\n"
        tail += notes.written(note) + "\n"
    data += (tail.replace("\n", "\r\n") if b"\r\n" in data else tail).encode()
    if len(data) > MAX_FILE_BYTES:
        raise _unreadable(path, "it would be larger than 64 MiB")
    return data, parse(text + tail, scope, path)[-len(new) :]


def _age(name: str) -> int:
    with suppress(ValueError):
        if dated := _DATED.fullmatch(name):
            return (date.today() - date.fromisoformat(dated[1])).days
    return -1


def _unreadable(path: Path, reason: str) -> InvalidError:
    return InvalidError("memory", f"{path} cannot be used as memory: {reason}.")
