"""What a run reports while it works. These fields are public: `--jsonl` prints them."""

from collections.abc import Callable
from dataclasses import asdict, field
from typing import ClassVar

from synapse.core.frozen import Frozen
from synapse.core.messages import Json, Usage


class Event(Frozen):
    type: ClassVar[str]
    agent: str | None = field(default=None, kw_only=True)
    """The sub-agent that it happened in."""

    def to_json(self) -> Json:
        return {"type": self.type, **asdict(self)}


Emit = Callable[[Event], None]


class RunStarted(Event):
    type = "run.started"
    session_id: str
    provider: str
    model: str
    mode: str
    sandbox: str | None
    workspace: str


class TurnStarted(Event):
    type = "turn.started"
    turn: int


class TextStreamed(Event):
    """Part of a reply that may still be discarded. For display only: `--jsonl` leaves it out."""

    type = "text.streamed"
    text: str


class Retrying(Event):
    type = "retry"
    attempt: int
    delay_ms: int
    reason: str


class FellBack(Event):
    type = "fallback"
    provider: str
    model: str
    reason: str


class TurnFinished(Event):
    type = "turn.finished"
    turn: int
    text: str
    tool_calls: int
    usage: Usage


class Compacted(Event):
    type = "compacted"
    tokens_before: int
    tokens_after: int
    usage: Usage | None
    """Of the request for a summary, if that was answered."""


class ToolStarted(Event):
    type = "tool.started"
    call_id: str
    tool: str
    summary: str


class ToolDenied(Event):
    type = "tool.denied"
    call_id: str
    tool: str
    reason: str


class ToolFinished(Event):
    type = "tool.finished"
    call_id: str
    tool: str
    summary: str
    ok: bool
    output: str
    diff: str | None
    duration_ms: int


class CheckStarted(Event):
    type = "check.started"
    command: str


class CheckFinished(Event):
    type = "check.finished"
    command: str
    passed: bool
    exit_code: int
    output: str
    duration_ms: int
    advisory: bool = False


class JobStarted(Event):
    type = "job.started"
    job: str
    summary: str


class JobFinished(Event):
    type = "job.finished"
    job: str
    status: str


class FindingReported(Event):
    type = "finding.reported"
    id: str
    text: str


class FindingResolved(Event):
    type = "finding.resolved"
    id: str
    disposition: str
    reason: str


class Progressed(Event):
    """Something slow is under way, such as pulling an image."""

    type = "progress"
    message: str


class Warned(Event):
    type = "warning"
    message: str
