"""Reading the audit log back, oldest file first, in constant memory."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from synapse.core.errors import SynapseError
from synapse.core.messages import Json
from synapse.store.audit import GENESIS, digest_of, rotated_files
from synapse.store.files import locked, opened_folder


@dataclass
class Verified:
    ok: bool = True
    records: int = 0
    head: str | None = None
    warnings: list[str] = field(default_factory=list)


def records(path: Path, session_id: str | None = None) -> Iterator[Json]:
    for _, line in _lines(path):
        if (record := _parsed(line)) and session_id in (None, record.get("session_id")):
            yield record


def verify(path: Path, head: str | None = None, start: str | None = None) -> Verified:
    """Raises unless every record follows from the one before, and `head` is among them.

    `start` is the hash that the oldest record must follow, once older files have been removed.
    """
    found, previous, has_head = Verified(), start or GENESIS, head is None
    for where, line in _lines(path):
        if (record := _parsed(line)) is None:
            if not _is_torn(line):
                raise _broken(f"{where} is not a record")
            found.warnings.append(f"{where} is half a record, as a crash leaves.")
            continue
        # The very bytes are compared, or a repeated key could show a reader something else.
        if record.get("hash") != digest_of(record) or json.dumps(record).encode() != line:
            raise _broken(f"{where} was altered")
        if record.get("prev") != previous:
            hint = (
                None
                if found.records
                else "If you removed older files, give --start with their last hash."
            )
            raise _broken(f"{where} does not follow from the record before it", hint)
        previous = found.head = record["hash"]
        found.records += 1
        has_head = has_head or previous == head
    if not has_head:
        raise _broken(f"no record has the hash {head}", "The log was cut short or written anew.")
    return found


def _broken(reason: str, hint: str | None = None) -> SynapseError:
    return SynapseError("audit_broken", f"The audit log's chain is broken: {reason}.", hint=hint)


def _is_torn(line: bytes) -> bool:
    """Whether it starts as a record does, and stops before that record's end."""
    return b'{"version": '.startswith(line[:12]) and not re.search(rb'"hash": "\w{64}"\}', line)


def _parsed(line: bytes) -> Json | None:
    try:
        record = json.loads(line.decode())
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None


def _lines(path: Path) -> Iterator[tuple[str, bytes]]:
    """Each line with its place, of the log as it stood when this began. Writers go on meanwhile."""
    if not path.parent.is_dir():
        return
    with ExitStack() as stack:
        with opened_folder(path.parent) as folder, locked(folder):
            older = rotated_files(path)
            current = stack.enter_context(path.open("rb")) if path.exists() else None
            size = os.fstat(current.fileno()).st_size if current else 0
        for file in older:
            with file.open("rb") as opened:
                yield from _lines_of(opened, file.name, file.stat().st_size)
        if current:
            yield from _lines_of(current, path.name, size)


def _lines_of(file: BinaryIO, name: str, size: int) -> Iterator[tuple[str, bytes]]:
    for number, line in enumerate(file, start=1):
        if size <= 0:
            return
        size -= len(line)
        if line := line.removeprefix(b"\xef\xbb\xbf").strip():
            yield f"{name} line {number}", line
