"""How a run can end. An error's class carries its status, and the status its exit code.

SynapseError        1    will not pass on retry
├── InvalidError    2    bad flags, configuration or input
├── Unverified      3    a finish condition says no
├── Blocked         4    no approval, no sandbox, or the agent gave up
├── LimitReached    5    turns, tokens, money, time or room ran out
├── Paused          6    a person must approve or answer first
├── Unavailable     75   the provider stayed down
└── Interrupted     128 + the signal's number
"""

import signal
from typing import Literal

from synapse.core.messages import Pending
from synapse.core.text import one_line

Status = Literal[
    "completed",
    "error",
    "invalid",
    "unverified",
    "blocked",
    "limit",
    "paused",
    "unavailable",
    "interrupted",
]


class SynapseError(Exception):
    """A failure that names its cause (`kind`, `message`) and its mend (`hint`)."""

    status: Status = "error"
    exit_code = 1

    def __init__(self, kind: str, message: str, *, hint: str | None = None) -> None:
        super().__init__(message)
        self.kind = kind
        self.message = message
        self.hint = hint


class InvalidError(SynapseError):
    status = "invalid"
    exit_code = 2


class Unverified(SynapseError):
    status = "unverified"
    exit_code = 3


class Blocked(SynapseError):
    status = "blocked"
    exit_code = 4


class GaveUp(Blocked):
    def __init__(self, reason: str) -> None:
        super().__init__("gave_up", f"The agent gave up: {reason}")
        self.reason = reason


class LimitReached(SynapseError):
    status = "limit"
    exit_code = 5


class Paused(SynapseError):
    status = "paused"
    exit_code = 6

    def __init__(self, pending: Pending) -> None:
        summary = one_line(pending.summary, 600)
        if pending.kind == "question":
            super().__init__("question", f"The agent asks: {summary}")
        elif pending.kind == "gate":
            super().__init__("gate", f"A gate waits for a person. {summary}")
        else:
            super().__init__("approval", f"{pending.tool} ({summary}) waits for approval.")
        self.pending = pending


class Unavailable(SynapseError):
    status = "unavailable"
    exit_code = 75


class Interrupted(SynapseError):
    status = "interrupted"

    def __init__(self, signal_number: int) -> None:
        super().__init__("interrupted", f"Stopped by {signal.Signals(signal_number).name}.")
        self.exit_code = 128 + signal_number


class ToolError(Exception):
    """A tool call failed, and the run goes on. The message tells the model how to recover."""


_PRECEDENCE: tuple[Status, ...] = (
    "interrupted",
    "invalid",
    "error",
    "unavailable",
    "paused",
    "limit",
    "blocked",
    "unverified",
    "completed",
)


def precedence(status: Status) -> int:
    return _PRECEDENCE.index(status)


def most_severe(errors: list[SynapseError]) -> SynapseError | None:
    """The error that decides the exit code when several apply."""
    return min(errors, key=lambda error: precedence(error.status), default=None)


def explain(error: Exception) -> SynapseError:
    """Give any exception a kind, a message and a hint."""
    if isinstance(error, SynapseError):
        return error
    if isinstance(error, OSError):
        where = f": {error.filename}" if error.filename else ""
        explained = SynapseError("io", f"{error.strerror or error}{where}")
    else:
        explained = SynapseError(
            "internal",
            f"Internal fault: {type(error).__name__}: {error}",
            hint="Run again with SYNAPSE_DEBUG=1 for a traceback, and report it.",
        )
    explained.__cause__ = error
    return explained


def needs_extra(extra: str, what: str) -> InvalidError:
    hint = f"In a clone of Synapse, run: uv tool install --force '.[{extra}]' (or pipx, or pip)"
    return InvalidError("no_extra", f"{what} needs Synapse's `{extra}` extra.", hint=hint)
