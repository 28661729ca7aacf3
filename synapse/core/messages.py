"""A conversation, in a form that belongs to no provider."""

import json
from collections.abc import Sequence
from dataclasses import field
from functools import cached_property
from typing import Any, ClassVar, Literal

from synapse.core.frozen import Frozen
from synapse.core.images import Image

Json = dict[str, Any]
Stop = Literal["end", "length", "refusal"]


class Usage(Frozen):
    """Tokens and cost. `input_tokens` includes `cached_tokens`; an unknown cost is None."""

    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None

    def __add__(self, other: "Usage") -> "Usage":
        ours, theirs = self.cost_usd, other.cost_usd
        return Usage(
            self.input_tokens + other.input_tokens,
            self.cached_tokens + other.cached_tokens,
            self.output_tokens + other.output_tokens,
            None if ours is None or theirs is None else ours + theirs,
        )


def is_object(text: str) -> bool:
    """Whether `text` is a JSON object that can be sent on. Python alone would let NaN through."""
    try:
        json.dumps(value := json.loads(text), allow_nan=False)
    except (ValueError, RecursionError):
        return False
    return isinstance(value, dict)


class ToolCall(Frozen):
    id: str
    name: str
    arguments: str
    """JSON text as the model wrote it, which may be malformed."""

    @cached_property
    def is_whole(self) -> bool:
        return is_object(self.arguments)


class Pending(Frozen):
    """A call that waits for a person, with all that they need to judge it."""

    kind: Literal["approval", "question", "gate"]
    tool: str
    summary: str
    call_id: str = ""
    arguments: str = ""
    reason: str | None = None
    preview: str | None = None
    paths: tuple[str, ...] = ()
    """What it would read or write, with links resolved. For a command, where it would run."""
    agents: tuple[str, ...] = ()
    """If a sub-agent made the call: the handles that lead down to it."""
    via: tuple[str, ...] = ()
    """The `delegate` call that each of those runs in."""


class Reasoning(Frozen):
    """A provider's opaque reasoning state. It goes back only to the `origin` that made it."""

    origin: str
    state: Json


class UserMessage(Frozen):
    role: ClassVar[str] = "user"
    text: str
    images: tuple[Image, ...] = ()


class Reply(Frozen):
    role: ClassVar[str] = "assistant"
    text: str
    calls: tuple[ToolCall, ...] = ()
    stop: Stop = "end"
    usage: Usage = field(default_factory=Usage)
    reasoning: Reasoning | None = None
    thought: str = ""
    """Reasoning that a person can read, where the provider shows any."""


class ToolResult(Frozen):
    role: ClassVar[str] = "tool"
    call_id: str
    tool: str
    text: str
    is_error: bool = False
    images: tuple[Image, ...] = ()


Message = UserMessage | Reply | ToolResult


class ToolSpec(Frozen):
    name: str
    description: str
    parameters: Json


class Prompt(Frozen):
    """Everything that the model is sent in one request."""

    system: str
    tools: Sequence[ToolSpec]
    messages: Sequence[Message]
    schema: Json | None = None
    """The JSON Schema that an answer must match."""
