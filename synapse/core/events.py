"""What a run reports while it works. These fields are public: `--jsonl` prints them."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import ClassVar

from synapse.core.messages import Json, Usage


@dataclass(frozen=True)
class Event:
    type: ClassVar[str]
    agent: str | None = field(default=None, kw_only=True)
    """The sub-agent that it happened in."""

    def to_json(self) -> Json:
        return {"type": self.type, **asdict(self)}


Emit = Callable[[Event], None]


@dataclass(frozen=True)
class RunStarted(Event):
    type = "run.started"
    session_id: str
    provider: str
    model: str
    mode: str
    sandbox: str | None
    workspace: str


@dataclass(frozen=True)
class TurnStarted(Event):
    type = "turn.started"
    turn: int


@dataclass(frozen=True)
class TextStreamed(Event):
    """Part of a reply that may still be discarded. For display only: `--jsonl` leaves it out."""

    type = "text.streamed"
    text: str


@dataclass(frozen=True)
class Retrying(Event):
    type = "retry"
    attempt: int
    delay_ms: int
    reason: str


@dataclass(frozen=True)
class FellBack(Event):
    type = "fallback"
    provider: str
    model: str
    reason: str


@dataclass(frozen=True)
class TurnFinished(Event):
    type = "turn.finished"
    turn: int
    text: str
    tool_calls: int
    usage: Usage


@dataclass(frozen=True)
class Compacted(Event):
    type = "compacted"
    tokens_before: int
    tokens_after: int
    usage: Usage | None
    """Of the request for a summary, if that was answered."""


@dataclass(frozen=True)
class ToolStarted(Event):
    type = "tool.started"
    call_id: str
    tool: str
    summary: str


@dataclass(frozen=True)
class ToolDenied(Event):
    type = "tool.denied"
    call_id: str
    tool: str
    reason: str


@dataclass(frozen=True)
class ToolFinished(Event):
    type = "tool.finished"
    call_id: str
    tool: str
    summary: str
    ok: bool
    output: str
    diff: str | None
    duration_ms: int


@dataclass(frozen=True)
class CheckStarted(Event):
    type = "check.started"
    command: str


@dataclass(frozen=True)
class CheckFinished(Event):
    type = "check.finished"
    command: str
    passed: bool
    exit_code: int
    output: str
    duration_ms: int
    advisory: bool = False


@dataclass(frozen=True)
class JobStarted(Event):
    type = "job.started"
    job: str
    summary: str


@dataclass(frozen=True)
class JobFinished(Event):
    type = "job.finished"
    job: str
    status: str


@dataclass(frozen=True)
class FindingReported(Event):
    type = "finding.reported"
    id: str
    text: str


@dataclass(frozen=True)
class FindingResolved(Event):
    type = "finding.resolved"
    id: str
    disposition: str
    reason: str


@dataclass(frozen=True)
class Progressed(Event):
    """Something slow is under way, such as pulling an image."""

    type = "progress"
    message: str


@dataclass(frozen=True)
class Warned(Event):
    type = "warning"
    message: str
