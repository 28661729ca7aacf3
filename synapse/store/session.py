"""The session log: everything the model was sent and said, one JSON record a line."""

import json
import os
import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from synapse.core.clock import timestamp
from synapse.core.errors import SynapseError
from synapse.core.messages import Json, Message, ToolSpec
from synapse.core.redaction import Redactor
from synapse.core.result import RunResult
from synapse.store.files import append, open_log

SESSION_VERSION = 1


def new_session_id() -> str:
    """An id that sorts by time."""
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{os.urandom(4).hex()}"


class SessionLog:
    def __init__(self, path: Path, redact: Redactor) -> None:
        self._path = path
        self._redact = redact

    def begin(self, **settings: Any) -> None:
        self._write({"type": "session", "version": SESSION_VERSION, **settings})

    def set_prefix(self, system: str, tools: Sequence[ToolSpec]) -> None:
        self._write({"type": "prefix", "system": system, "tools": list(map(asdict, tools))})

    def add(self, message: Message) -> None:
        self._write({"type": "message", "role": message.role, **asdict(message)})

    def restart(self, message: Message) -> None:
        self._write({"type": "compaction", "role": message.role, **asdict(message)})

    def end(self, result: RunResult) -> None:
        self._write(result.to_json(), sync=True)

    def _write(self, record: Json, *, sync: bool = False) -> None:
        line = json.dumps({**self._redact(record), "timestamp": timestamp()})
        try:
            descriptor = open_log(self._path)
            try:
                append(descriptor, line.encode() + b"\n")
                if sync:
                    os.fsync(descriptor)
            finally:
                os.close(descriptor)
        except OSError as error:
            raise SynapseError(
                "session_failed",
                f"Cannot write the session log {self._path}: {error.strerror}.",
                hint="Mend that path, or set SYNAPSE_DATA_DIR to another.",
            ) from error
