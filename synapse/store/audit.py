"""The audit log: one JSON record a line, each holding the hash of the one before."""

import hashlib
import json
import os
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from synapse.core.clock import timestamp
from synapse.core.errors import SynapseError
from synapse.core.messages import Json
from synapse.core.redaction import Redactor
from synapse.store.files import (
    append,
    lines_backwards,
    locked,
    make_private_folder,
    open_log,
    opened_folder,
)

AUDIT_VERSION = 1
GENESIS = "0" * 64

Recorder = Callable[..., None]
"""`AuditLog.record`, maybe with some details filled in."""


class AuditLog:
    """One session's writer. Any number of them can share the file."""

    def __init__(self, path: Path, session_id: str, redact: Redactor, file_bytes: int) -> None:
        """The file is rotated once it holds `file_bytes`."""
        self._file_bytes = file_bytes
        self._path = path
        self._session_id = session_id
        self._redact = redact
        self.head: str | None = None
        """The hash of this session's latest record."""

    def record(self, action: str, *, sync: bool = False, **details: Any) -> None:
        """Append a record. With `sync`, it and all before it are on disk when this returns."""
        try:
            make_private_folder(self._path.parent)
            # The folder is what is locked, since the file is renamed when it is full.
            with opened_folder(self._path.parent) as folder, ExitStack() as stack:
                with locked(folder):
                    descriptor = self._open(stack)
                    self._append(descriptor, action, self._redact(details))
                if sync:
                    os.fsync(descriptor)
        except OSError as error:
            raise SynapseError(
                "audit_failed",
                f"Cannot write the audit log {self._path}: {error.strerror}.",
                hint="Nothing runs unaudited. Mend that path, or set SYNAPSE_DATA_DIR to another.",
            ) from error

    def _open(self, stack: ExitStack) -> int:
        descriptor = open_log(self._path)
        stack.callback(os.close, descriptor)
        if os.fstat(descriptor).st_size < self._file_bytes:
            return descriptor
        os.fsync(descriptor)
        number = max(map(_number, rotated_files(self._path)), default=0) + 1
        self._path.rename(self._path.with_suffix(f".{number:06}.jsonl"))
        return self._open(stack)

    def _previous(self, descriptor: int) -> str:
        if found := _last_hash(descriptor):
            return found
        for path in reversed(rotated_files(self._path)):
            with path.open("rb") as file:
                if found := _last_hash(file.fileno()):
                    return found
        return GENESIS

    def _append(self, descriptor: int, action: str, details: Json) -> None:
        size = os.fstat(descriptor).st_size
        record = {
            "version": AUDIT_VERSION,
            "timestamp": timestamp(),
            "session_id": self._session_id,
            "action": action,
            **details,
            "prev": self._previous(descriptor),
        }
        digest = digest_of(record)
        # A power cut can leave half a line. It stays as evidence, and the chain steps over it.
        torn = size > 0 and os.pread(descriptor, 1, size - 1) != b"\n"
        line = json.dumps({**record, "hash": digest}).encode() + b"\n"
        append(descriptor, b"\n" + line if torn else line)
        self.head = digest


def digest_of(record: Json) -> str:
    body = {key: value for key, value in record.items() if key != "hash"}
    canonical = json.dumps(body, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(canonical.encode()).hexdigest()


def rotated_files(path: Path) -> list[Path]:
    """The full files of the log at `path`, oldest first."""
    return sorted(filter(_number, path.parent.glob(f"{path.stem}.*.jsonl")), key=_number)


def _number(rotated: Path) -> int:
    digits = rotated.suffixes[0][1:]
    return int(digits) if digits.isdecimal() and len(rotated.suffixes) == 2 else 0


def _last_hash(descriptor: int) -> str | None:
    for line in lines_backwards(descriptor):
        try:
            return str(json.loads(line)["hash"])
        except (ValueError, KeyError, TypeError):
            continue
    return None
