"""What a session log holds, one record a line. These fields are a stored format."""

import json
from dataclasses import asdict, field
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, get_args

from synapse.core.frozen import Frozen
from synapse.core.messages import Json, Message, Reply, ToolResult, ToolSpec, UserMessage
from synapse.core.result import Disposition, RunResult

if TYPE_CHECKING:
    from pydantic import TypeAdapter

SESSION_VERSION = 1


class HeaderRecord(Frozen):
    type: ClassVar[str] = "session"
    version: int
    id: str
    synapse: str
    workspace: str
    title: str


class Safeguards(Frozen):
    """The options that only restrict a run. Nothing that grants is ever read from a log."""

    checks: tuple[str, ...] = ()
    check_rounds: int | None = None
    check_timeout: float | None = None
    output_schema: Json | None = None
    deny: tuple[str, ...] = ()
    protect: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    max_turns: int | None = None
    max_tokens: int | None = None
    max_cost: float | None = None
    timeout: float | None = None
    pause: bool = False
    require_changes: bool = False
    rollback: bool = False
    dry_run: bool = False
    read_only: bool = False
    agent: str | None = None
    review: bool = False
    recorded_checks: tuple[str, ...] = ()


class RunRecord(Frozen):
    """One command's work starts: on a new prompt, or with no `request` on the one before."""

    type: ClassVar[str] = "run"
    prompt: str
    request: UserMessage | None
    workspace: str
    cwd: str
    provider: str
    model: str
    mode: str
    safeguards: Safeguards
    renewed: UserMessage | None = None
    """The same prompt as it was given again, maybe with other attachments."""
    plugins: dict[str, str] = field(default_factory=dict)
    """The hash of each active plugin, by `name@version`."""
    profiles: dict[str, str] = field(default_factory=dict)
    """The hash of what each profile demands, if it demands anything."""


class Prefix(Frozen):
    type: ClassVar[str] = "prefix"
    system: str
    tools: tuple[ToolSpec, ...]


class CompactionRecord(Frozen):
    type: ClassVar[str] = "compaction"
    message: UserMessage
    notes: str


class EventRecord(Frozen):
    """An event that the messages do not show, for people who read the session later."""

    type: ClassVar[str] = "event"
    event: Json


class ProtectedRecord(Frozen):
    """The state that protected paths must have. An absent path has None."""

    type: ClassVar[str] = "protected"
    states: dict[str, str | None]
    globs: tuple[str, ...] = ()
    """Any other path that these name was absent."""


class EditsRecord(Frozen):
    """The run before this record changed files, as that checkpoint tells."""

    type: ClassVar[str] = "edits"
    checkpoint: str


class RewindRecord(Frozen):
    """Everything from the record at position `to` on is undone."""

    type: ClassVar[str] = "rewind"
    to: int
    conversation: bool
    files: bool
    checkpoint: str | None = None


class JobStartRecord(Frozen):
    type: ClassVar[str] = "job"
    handle: str
    owner: str | None
    """The sub-agent that started it, or None for the main agent."""
    profile: str | None
    """None for a command."""
    summary: str


class JobEndRecord(Frozen):
    type: ClassVar[str] = "job_end"
    handle: str
    status: str
    report: str


class SubagentRecord(Frozen):
    """A record of a sub-agent's own conversation."""

    type: ClassVar[str] = "nested"
    agent: str
    record: Json


class FindingRecord(Frozen):
    type: ClassVar[str] = "finding"
    id: str
    agent: str
    text: str
    evidence: str
    files: dict[str, str]
    """The SHA-256 of each file that it cites, by its path from the workspace's root."""


class DispositionRecord(Frozen):
    type: ClassVar[str] = "disposition"
    id: str
    disposition: Disposition
    reason: str


class ReviewRecord(Frozen):
    """A reviewer has read, to the end, the task and changes that have this hash."""

    type: ClassVar[str] = "review"
    digest: str


class GateRecord(Frozen):
    type: ClassVar[str] = "gate"
    name: str
    before: tuple[str, ...]
    approved: bool


class UnknownRecord(Frozen):
    """Of a type that a later release has added. It holds its place, since positions count."""

    type: str


_Typed = (
    HeaderRecord
    | RunRecord
    | Prefix
    | CompactionRecord
    | EventRecord
    | ProtectedRecord
    | EditsRecord
    | RewindRecord
) | (
    JobStartRecord
    | JobEndRecord
    | SubagentRecord
    | FindingRecord
    | DispositionRecord
    | ReviewRecord
    | GateRecord
)
Record = _Typed | Message | RunResult | UnknownRecord

_CLASSES: dict[str, Any] = {
    **{c.type: c for c in get_args(_Typed)},
    **{f"message {c.role}": c for c in (UserMessage, Reply, ToolResult)},
    "result": RunResult,
}


def encode(record: Record) -> Json:
    if isinstance(record, RunResult):
        return record.to_json()
    if isinstance(record, UserMessage | Reply | ToolResult):
        return {"type": "message", "role": record.role, **asdict(record)}
    return {"type": record.type, **asdict(record)}


def decode(document: Any) -> Record:
    """Raises ValueError."""
    if not (isinstance(document, dict) and isinstance(kind := document.get("type"), str)):
        raise ValueError("it is no record")
    if kind == "message" and (kind := f"message {document.get('role')}") not in _CLASSES:
        raise ValueError("its role is unknown")
    if kind == "session" and (version := document.get("version")) != SESSION_VERSION:
        raise ValueError(
            f"it has version {json.dumps(version)}, and this Synapse reads {SESSION_VERSION}"
        )
    if kind not in _CLASSES:
        return UnknownRecord(kind)
    from pydantic import ValidationError

    try:
        record: Record = _adapter(kind).validate_python(document)
    except ValidationError as error:
        problem = error.errors()[0]
        raise ValueError(f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}") from None
    if isinstance(record, SubagentRecord):
        if record.record.get("type") == SubagentRecord.type:
            raise ValueError("a nested record holds another")
        decode(record.record)
    return record


@cache
def _adapter(kind: str) -> "TypeAdapter[Any]":
    from pydantic import TypeAdapter

    return TypeAdapter(_CLASSES[kind])
