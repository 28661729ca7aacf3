"""Reading and verifying the audit log, oldest file first, in constant memory."""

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
class VerificationReport:
    """The result of verifying an intact log. `head` is the hash of its last record."""

    ok: bool = True
    records: int = 0
    head: str | None = None
    warnings: list[str] = field(default_factory=list)


def records(path: Path, session_id: str | None = None) -> Iterator[Json]:
    """Yield the log's records, or only those of one session. Unreadable lines are skipped."""
    for _, line in _lines(path):
        record = _parse_record(line)
        if record and (session_id is None or record.get("session_id") == session_id):
            yield record


def verify(path: Path, head: str | None = None, start: str | None = None) -> VerificationReport:
    """Verify the hash chain. Raise `SynapseError` if it is broken, or if `head` is not in it.

    `start` is the hash that the oldest record must follow, if older files have been removed.
    """
    report = VerificationReport()
    previous = start or GENESIS
    has_head = head is None
    for location, line in _lines(path):
        record = _parse_record(line)
        if record is None:
            if not _is_partial_record(line):
                raise _broken_chain_error(f"{location} is not a record")
            report.warnings.append(f"{location} is half a record, as a crash leaves.")
            continue
        # Compare the exact bytes too, or a duplicate key could show a reader something else.
        if record.get("hash") != digest_of(record) or json.dumps(record).encode() != line:
            raise _broken_chain_error(f"{location} was altered")
        if record.get("prev") != previous:
            hint = None
            if report.records == 0:
                hint = "If you removed older files, give --start with their last hash."
            raise _broken_chain_error(f"{location} does not follow from the record before it", hint)
        previous = record["hash"]
        report.head = previous
        report.records += 1
        has_head = has_head or previous == head
    if not has_head:
        raise _broken_chain_error(
            f"no record has the hash {head}", "The log was truncated or rewritten."
        )
    return report


def _broken_chain_error(reason: str, hint: str | None = None) -> SynapseError:
    return SynapseError("audit_broken", f"The audit log's chain is broken: {reason}.", hint=hint)


def _is_partial_record(line: bytes) -> bool:
    """Return whether `line` starts like a record but stops before the record's end."""
    return b'{"version": '.startswith(line[:12]) and not re.search(rb'"hash": "\w{64}"\}', line)


def _parse_record(line: bytes) -> Json | None:
    try:
        record = json.loads(line.decode())
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None


def _lines(path: Path) -> Iterator[tuple[str, bytes]]:
    """Yield each line of the log with its location, such as `audit.jsonl line 7`.

    The log is read as it was at the start. Writers can keep appending meanwhile.
    """
    if not path.parent.is_dir():
        return
    with ExitStack() as stack:
        with opened_folder(path.parent) as folder, locked(folder):
            older = rotated_files(path)
            current = stack.enter_context(path.open("rb")) if path.exists() else None
            size = os.fstat(current.fileno()).st_size if current else 0
        for file in older:
            with file.open("rb") as stream:
                yield from _lines_of(stream, file.name, file.stat().st_size)
        if current:
            yield from _lines_of(current, path.name, size)


def _lines_of(file: BinaryIO, name: str, size: int) -> Iterator[tuple[str, bytes]]:
    """Yield the non-blank lines that start in the first `size` bytes, with their locations."""
    for number, line in enumerate(file, start=1):
        if size <= 0:
            return
        size -= len(line)
        line = line.removeprefix(b"\xef\xbb\xbf").strip()
        if line:
            yield f"{name} line {number}", line
