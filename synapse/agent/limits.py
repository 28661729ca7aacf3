"""Limits, as inboxes: they tell the model when the end is near, and then end the run."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Protocol

from synapse.core.errors import LimitReached
from synapse.core.frozen import Frozen
from synapse.core.messages import Message, Reply, ToolResult, Usage
from synapse.core.result import RunResult
from synapse.core.text import count

_NEAR = 0.8
_RESERVE = 0.1
_LAST_TURN = (
    "This is your last turn. If the task is done, answer. If not, call give_up with a summary of "
    "what you did and what remains."
)
_LONGEST_CYCLE = 3
_REPEATS_TO_NUDGE = 3
_REPEATS_TO_STOP = 6


class Limits(Frozen):
    turns: int
    tokens: int | None = None
    cost: float | None = None
    seconds: float | None = None

    def describe(self) -> dict[str, str]:
        """Each cap that is set, by the name of its flag."""
        texts = {
            "max_turns": count(self.turns, "turn"),
            "max_tokens": self.tokens and f"{self.tokens:,} tokens",
            "max_cost": self.cost and f"${self.cost:g}",
            "timeout": self.seconds and f"{self.seconds:g} seconds",
        }
        return {kind: text for kind, text in texts.items() if text}

    def reached(self, kind: str) -> LimitReached:
        message = f"The task was not finished within {self.describe()[kind]}."
        return LimitReached(
            kind, message, hint=f"Raise --{kind.replace('_', '-')}, or split the task."
        )

    @asynccontextmanager
    async def deadline(self) -> AsyncIterator[None]:
        """Ends the block when the seconds are over. A timeout from within it stays what it is."""
        try:
            async with asyncio.timeout(self.seconds) as deadline:
                yield
        except TimeoutError:
            if not deadline.expired():
                raise
            raise self.reached("timeout") from None


class Meter(Protocol):
    result: RunResult
    """With all that sub-agents have spent."""
    asked: int
    """Turns that have begun, so that agents who work side by side cannot take the same one."""
    last: Usage
    """Of the agent's own last turn."""


class Budget:
    """A turn's price is known only afterwards, so each is expected to take what the last did."""

    def __init__(self, limits: Limits, meter: Meter) -> None:
        self.last_turn_limit: LimitReached | None = None
        """Set once the model has been told that its turn is the last."""
        self._limits = limits
        self._meter = self._own = meter
        self._depth = 0
        self._started = time.monotonic()
        self._last_asked: float | None = None
        self._warned: set[str] = set()

    def shared_with(self, child: Meter) -> "Budget":
        """The same budget, less what the parent needs to take in the child's report."""
        share = Budget(self._limits, self._meter)
        share._own, share._depth, share._started = child, self._depth + 1, self._started
        return share

    def __call__(self) -> list[str]:
        # Time has its own clock that ends the run, so a wrong guess about it costs no turn.
        if self.last_turn_limit and self.last_turn_limit.kind != "timeout":
            raise self.last_turn_limit
        self._refuse_unmetered()
        gauges, notes = self._gauges(self._lap()), []
        for kind, (used, _, cap) in gauges.items():
            if used >= cap:
                raise self._limits.reached(kind)
        for kind, (used, step, cap) in gauges.items():
            if used + 2 * step > cap and not (self.last_turn_limit and kind == "timeout"):
                self.last_turn_limit = self._limits.reached(kind)
                return [_LAST_TURN]
            if used >= _NEAR * cap and kind not in self._warned:
                self._warned.add(kind)
                limit = self._limits.describe()[kind]
                notes.append(f"You have used {used / cap:.0%} of the {limit} allowed. Wrap up.")
        return notes

    def _lap(self) -> float:
        """Seconds since this was last called."""
        before, self._last_asked = self._last_asked, time.monotonic()
        return 0 if before is None else self._last_asked - before

    def _refuse_unmetered(self) -> None:
        limits, run = self._limits, self._meter.result
        tokens, cost = run.usage.input_tokens + run.usage.output_tokens, run.usage.cost_usd
        for kind, is_unknown in (
            ("max_tokens", limits.tokens and not tokens),
            ("max_cost", limits.cost and cost is None),
        ):
            if run.turns and is_unknown:
                limit = limits.describe()[kind]
                message = f"The provider reports no usage, so {limit} cannot be kept to."
                raise LimitReached(kind, message, hint="Limit the run with --max-turns instead.")

    def _gauges(self, took: float) -> dict[str, tuple[float, float, float]]:
        """What has been used of each cap, what a turn takes, and the cap."""
        limits, usage, last = self._limits, self._meter.result.usage, self._own.last
        tokens, cost = usage.input_tokens + usage.output_tokens, usage.cost_usd
        gauges = {
            "max_tokens": (tokens, last.input_tokens + last.output_tokens, limits.tokens),
            "max_cost": (cost or 0, last.cost_usd or 0, limits.cost),
            "timeout": (time.monotonic() - self._started, took, limits.seconds),
        }
        share = 1 - _RESERVE * self._depth
        return {"max_turns": (self._meter.asked, 1, limits.turns - self._depth)} | {
            kind: (used, step, cap * share) for kind, (used, step, cap) in gauges.items() if cap
        }


class Repetition:
    """Notices the same calls getting the same results, turn after turn or in a short cycle."""

    def __init__(self, messages: Sequence[Message]) -> None:
        self._messages = messages
        self._recent: deque[object] = deque(maxlen=_LONGEST_CYCLE)
        self._repeats = 0

    def __call__(self) -> list[str]:
        results = []
        for message in reversed(self._messages):
            if not isinstance(message, ToolResult):
                break
            results.append((message.text, message.images))
        if not results or not isinstance(message, Reply):
            return []
        turn = ([(call.name, call.arguments) for call in message.calls], results)
        self._repeats = self._repeats + 1 if turn in self._recent else 0
        self._recent.append(turn)
        if self._repeats == _REPEATS_TO_STOP:
            raise LimitReached(
                "no_progress",
                "The agent kept making the same calls, with the same results.",
                hint="Say more about the task, or use another model.",
            )
        if self._repeats == _REPEATS_TO_NUDGE:
            return [
                "You are repeating calls, with the same results. Try another way, or call give_up."
            ]
        return []
