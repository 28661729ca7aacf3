"""The session log's file: appended to by one process at a time, and whole after any kill."""

import codecs
import fcntl
import io
import json
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from synapse.core.clock import timestamp
from synapse.core.errors import InvalidError, SynapseError
from synapse.core.messages import Json
from synapse.core.redaction import Redactor
from synapse.session.records import HeaderRecord, Record, SubagentRecord, decode, encode
from synapse.session.state import SessionState
from synapse.store.files import append, open_log

MAX_BYTES = 2**30

_LOCK_TRIES = 20
"""A listing holds the lock for an instant, to see whether a session is running."""


def new_session_id() -> str:
    """An id that sorts by time."""
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{os.urandom(4).hex()}"


class SessionLog:
    """Open it with `with`. Without a path, it keeps nothing."""

    def __init__(self, session_id: str, path: Path | None, *, read: bool = True) -> None:
        self._read = read
        self.id = session_id
        self.path = path
        self.redact = Redactor()
        self.state = SessionState([])
        """All that the log holds, with what is written meanwhile."""
        self._descriptor: int | None = None

    def __enter__(self) -> "SessionLog":
        if self.path:
            try:
                self._descriptor = _take(self.path)
                if self._read:
                    self._load(self._descriptor, self.path)
            except BaseException as error:
                self.__exit__()
                raise self._failure(error) if isinstance(error, OSError) else error from None
        return self

    def __exit__(self, *_: object) -> None:
        if self.path and self._descriptor is not None:
            if os.fstat(self._descriptor).st_size == 0:
                self.path.unlink(missing_ok=True)
            os.close(self._descriptor)
            self._descriptor = None

    def write(self, *records: Record, sync: bool = False) -> None:
        """Append all of them, or on a full disk none."""
        if self._descriptor is not None:
            lines = [
                json.dumps({**self.redact(encode(record)), "timestamp": timestamp()}) + "\n"
                for record in records
            ]
            try:
                append(self._descriptor, "".join(lines).encode())
                if sync:
                    os.fsync(self._descriptor)
            except OSError as error:
                raise self._failure(error) from error
        self.state.records.extend(records)

    def _load(self, descriptor: int, path: Path) -> None:
        with open(descriptor, "rb", closefd=False) as file:
            lines = file.readlines()
        self.state = read_state(documents_in(lines, path), path)
        if lines and not lines[-1].endswith(b"\n"):
            if _is_torn(lines[-1]):
                os.ftruncate(descriptor, sum(map(len, lines[:-1])))
            else:
                append(descriptor, b"\n")

    def _failure(self, error: OSError) -> SynapseError:
        return SynapseError(
            "session_failed",
            f"Cannot write the session log {self.path}: {error.strerror}.",
            hint="What it holds is safe. Mend that path, or set SYNAPSE_DATA_DIR to another.",
        )


class SubagentLog(SessionLog):
    """A sub-agent's conversation, which is kept inside its session's log."""

    def __init__(self, trunk: SessionLog, agent: str) -> None:
        super().__init__(trunk.id, None)
        self.redact = trunk.redact
        self.state = trunk.state.of_subagent(agent)
        self._trunk = trunk
        self._agent = agent

    def write(self, *records: Record, sync: bool = False) -> None:
        self._trunk.write(
            *(SubagentRecord(self._agent, encode(each)) for each in records), sync=sync
        )
        super().write(*records)


def _take(path: Path) -> int:
    """The kernel lets go of the lock if this process dies, so none is ever stale."""
    for _ in range(_LOCK_TRIES):
        descriptor = open_log(path)
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.fstat(descriptor).st_nlink:  # Or the last holder removed it.
                return descriptor
        os.close(descriptor)
        time.sleep(0.01)
    raise InvalidError(
        "session_busy",
        f"The session {path.stem} is in use by another process.",
        hint="Wait for that run to end, or stop it.",
    )


def is_running(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def documents_in(lines: Iterable[bytes], path: Path) -> Iterator[tuple[int, Json]]:
    """Each record with its line number. Half a last line, which a kill can leave, is none."""
    for number, line in enumerate(lines, start=1):
        if line.removeprefix(codecs.BOM_UTF8).strip():
            try:
                yield number, json.loads(line)
            except (ValueError, RecursionError):
                if not _is_torn(line):
                    raise unreadable(path, number, "it is not JSON") from None


def read_file(path: Path) -> SessionState:
    """A session log, or its JSON export. It is not locked, and a run may still be adding to it."""
    return read_state(read_documents(path), path)


def read_documents(path: Path) -> list[tuple[int, Any]]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InvalidError("input", f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise InvalidError("input", f"{path} is larger than 1 GiB.")
    with suppress(ValueError, KeyError, TypeError, RecursionError):
        return list(enumerate(json.loads(data)["records"], start=1))
    return list(documents_in(io.BytesIO(data), path))


def read_state(documents: Iterable[tuple[int, Any]], path: Path) -> SessionState:
    state = SessionState([])
    for number, document in documents:
        try:
            record = decode(document)
            is_first = not state.records
            if isinstance(record, HeaderRecord) != is_first:
                raise ValueError("a session log has one `session` record, which comes first")
            state.check_next(record)
        except ValueError as error:
            raise unreadable(path, number, str(error)) from None
        state.records.append(record)
    return state


def unreadable(path: Path, line: int, reason: str) -> InvalidError:
    return InvalidError(
        "bad_session",
        f"Cannot read the session {path}, line {line}: {reason}.",
        hint="It was left as it is. Mend that line, or upgrade Synapse if a later one wrote it.",
    )


def _is_torn(line: bytes) -> bool:
    start = b'{"type": "'
    if line.endswith(b"\n") or not start.startswith(line[: len(start)].rstrip(b"\0")):
        return False
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        return True
    return False
