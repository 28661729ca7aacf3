"""The audit log: one JSON record a line, each holding the hash of the one before."""

import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from synapse.core.clock import timestamp
from synapse.core.errors import SynapseError
from synapse.core.messages import Json
from synapse.core.redaction import Redactor
from synapse.store.files import append, locked, open_log

AUDIT_VERSION = 1
GENESIS = "0" * 64


class AuditLog:
    """One session's writer. Any number of them can share the file."""

    def __init__(self, path: Path, session_id: str, redact: Redactor) -> None:
        self._path = path
        self._session_id = session_id
        self._redact = redact
        self.head: str | None = None
        """The hash of this session's latest record."""

    def record(self, action: str, *, sync: bool = False, **details: Any) -> None:
        """Append a record. With `sync`, it and all before it are on disk when this returns."""
        try:
            descriptor = open_log(self._path)
            try:
                with locked(descriptor):
                    self._append(descriptor, action, self._redact(details))
                if sync:
                    os.fsync(descriptor)
            finally:
                os.close(descriptor)
        except OSError as error:
            raise SynapseError(
                "audit_failed",
                f"Cannot write the audit log {self._path}: {error.strerror}.",
                hint="Nothing runs unaudited. Mend that path, or set SYNAPSE_DATA_DIR to another.",
            ) from error

    def _append(self, descriptor: int, action: str, details: Json) -> None:
        size = os.fstat(descriptor).st_size
        record = {
            "version": AUDIT_VERSION,
            "timestamp": timestamp(),
            "session_id": self._session_id,
            "action": action,
            **details,
            "prev": _last_hash(descriptor, size),
        }
        canonical = json.dumps(record, sort_keys=True, separators=(",", ":"))
        digest = hashlib.sha256(canonical.encode()).hexdigest()
        # A power cut can leave half a line. It stays as evidence, and the chain steps over it.
        torn = size > 0 and os.pread(descriptor, 1, size - 1) != b"\n"
        line = json.dumps({**record, "hash": digest}).encode() + b"\n"
        append(descriptor, b"\n" + line if torn else line)
        self.head = digest


def _last_hash(descriptor: int, size: int) -> str:
    for line in _lines_backwards(descriptor, size):
        try:
            return str(json.loads(line)["hash"])
        except (ValueError, KeyError, TypeError):
            continue
    return GENESIS


def _lines_backwards(descriptor: int, end: int) -> Iterator[bytes]:
    partial = b""
    while end > 0:
        start = max(0, end - max(4096, len(partial)))
        partial, *whole = (os.pread(descriptor, end - start, start) + partial).split(b"\n")
        yield from reversed(whole)
        end = start
    yield partial
