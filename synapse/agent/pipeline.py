"""The one path that every tool call takes: validate, decide, audit, run, redact, bound, record."""

import asyncio
import difflib
import itertools
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Protocol

from synapse.agent.authority import Authority
from synapse.agent.tool import Action, Outcome, Tool
from synapse.core.clock import Stopwatch
from synapse.core.errors import Paused, SynapseError, ToolError
from synapse.core.events import Emit, ToolDenied, ToolFinished, ToolStarted
from synapse.core.frozen import Frozen
from synapse.core.messages import Pending, ToolCall, ToolResult
from synapse.policy.decisions import Decision, Effects
from synapse.store.audit import Recorder
from synapse.store.outputs import Outputs

_MAX_CONCURRENT = 8


class CallObserver(Protocol):
    """Takes stock only when a call needs it, so that a run that makes none pays nothing."""

    async def before_call(self) -> None: ...

    async def before_change(self) -> None: ...

    def after_call(self, effects: Effects) -> None: ...


class Guard(Protocol):
    """Has a say in a call that policy has allowed. It can refuse one, and never allow one."""

    async def before(self, call: ToolCall, effects: Effects) -> str | None:
        """Why it must not run."""

    async def after(self, call: ToolCall, effects: Effects, outcome: Outcome) -> str | None:
        """What the model should know besides its outcome."""


class Pipeline(Frozen):
    tools: Mapping[str, Tool[Any]]
    authority: Authority
    guards: Sequence[Guard]
    audit: Recorder
    outputs: Outputs
    workspace: CallObserver
    emit: Emit

    async def run(self, calls: Sequence[ToolCall], record: Callable[[ToolResult], None]) -> None:
        """Record exactly one result for each call, in order, even if the run ends meanwhile.

        Only a pause leaves calls open, for the run that resumes.
        """
        results: dict[str, ToolResult] = {}
        unrecorded = list(calls)
        try:
            await self.workspace.before_call()
            for batch in self._batches(calls):
                await _together([self._call(call, results) for call in batch])
                for call in batch:
                    unrecorded.remove(call)
                    record(results[call.id])
        except Paused:
            unrecorded.clear()
            raise
        finally:
            for call in unrecorded:
                record(results.get(call.id) or ToolResult(call.id, call.name, interrupted(), True))

    def _batches(self, calls: Sequence[ToolCall]) -> list[list[ToolCall]]:
        """Neighbours that only read run together; any other call runs alone."""
        batches: list[list[ToolCall]] = []
        for concurrent, neighbours in itertools.groupby(calls, self._is_concurrent):
            group = list(neighbours)
            size = _MAX_CONCURRENT if concurrent else 1
            batches += [group[start : start + size] for start in range(0, len(group), size)]
        return batches

    def _is_concurrent(self, call: ToolCall) -> bool:
        # A pause must fall between two calls, so that it finds none half done.
        tool = self.tools.get(call.name)
        return (
            tool is not None and tool.is_concurrent(call.arguments) and not self.authority.may_pause
        )

    async def _call(self, call: ToolCall, results: dict[str, ToolResult]) -> None:
        stopwatch, summary = Stopwatch(), ""
        outcome: Outcome | None = Outcome(interrupted(), ok=False)
        try:
            with self._auditing_faults(call):
                action = self._plan(call)
                summary = action.summary
                decision = await self.authority.decide(call, action)
            await self._authorize(call, action, decision)
            outcome = await self._execute(call, action)
        except (ToolError, OSError) as error:
            outcome = _failure(call, error)
        except asyncio.CancelledError:
            outcome = Outcome(interrupted(self.outputs.salvage()), ok=False)
            raise
        except Paused as paused:
            paused.pending = _held_at(call, paused.pending)
            outcome = None
            self._audit("tool.paused", call, summary=summary)
            raise
        except SynapseError as error:
            outcome = Outcome(error.message, ok=False)
            raise
        finally:
            if outcome:
                text, ok = self.outputs.bound(outcome.text, "result"), outcome.ok
                results[call.id] = ToolResult(call.id, call.name, text, not ok, outcome.images)
                self.emit(
                    ToolFinished(call.id, call.name, summary, ok, text, outcome.diff, stopwatch.ms)
                )

    @contextmanager
    def _auditing_faults(self, call: ToolCall) -> Iterator[None]:
        """A call can fail before there is a decision: in its arguments, or in its preview."""
        try:
            yield
        except (ToolError, OSError) as error:
            self._audit("tool.invalid_call", call, reason=str(error)[:1000])
            raise

    def _plan(self, call: ToolCall) -> Action:
        if (tool := self.tools.get(call.name)) is None:
            guess = difflib.get_close_matches(call.name.lower(), self.tools, n=1)
            raise ToolError(
                f"There is no tool named {call.name!r}. "
                + (f"Did you mean {guess[0]}? " if guess else "")
                + f"The tools are: {', '.join(self.tools)}."
            )
        return tool.plan(tool.parse(call.arguments))

    async def _authorize(self, call: ToolCall, action: Action, decision: Decision) -> None:
        effects = action.effects
        for guard in self.guards:
            if decision.verdict == "allow" and (reason := await guard.before(call, effects)):
                decision = Decision("deny", reason)
        self._audit(
            "tool.permission_decision",
            call,
            sync=True,
            decision=decision.verdict,
            reason=decision.reason,
            rule=decision.rule,
            mode=self.authority.mode,
            summary=action.summary,
            reads=list(map(str, effects.reads)),
            writes=list(map(str, effects.writes)),
        )
        if decision.verdict != "allow":
            self.emit(ToolDenied(call.id, call.name, decision.reason))
            raise ToolError(refused(decision.reason))

    async def _execute(self, call: ToolCall, action: Action) -> Outcome:
        if action.effects.may_change:
            await self.workspace.before_change()
        self._audit("tool.execution_started", call)
        self.emit(ToolStarted(call.id, call.name, action.summary))
        outcome = Outcome("", ok=False)
        try:
            outcome = await action.run()
        except (ToolError, OSError) as error:  # The guards must hear of its end all the same.
            outcome = _failure(call, error)
        finally:
            self._audit("tool.execution_finished", call, ok=outcome.ok, refusals=outcome.refusals)
            self.workspace.after_call(action.effects)
        for reason in outcome.refusals:
            self.emit(ToolDenied(call.id, call.name, reason))
        notes = [await guard.after(call, action.effects, outcome) for guard in self.guards]
        return replace(outcome, text="\n".join([outcome.text, *(f"[{n}]" for n in notes if n)]))

    def _audit(self, action: str, call: ToolCall, **details: Any) -> None:
        self.audit(action, tool=call.name, call_id=call.id, **details)


def _failure(call: ToolCall, error: ToolError | OSError) -> Outcome:
    if isinstance(error, OSError):
        return Outcome(f"{call.name} failed: {error.strerror or error}", ok=False)
    return Outcome(str(error), ok=False)


def _held_at(call: ToolCall, pending: Pending) -> Pending:
    if pending.agents:  # A sub-agent's pause is on its way up.
        return replace(pending, via=(call.id, *pending.via))
    return replace(pending, call_id=call.id, arguments=call.arguments)


def refused(reason: str) -> str:
    return f"Refused: {reason}. Work without it, or call give_up."


def interrupted(output: str = "") -> str:
    text = "Interrupted: the run ended before this call finished. It may have had some effect."
    return f"{text} Its output until then:\n{output}" if output else text


async def _together(calls: list[Awaitable[None]]) -> None:
    """Await all of `calls`, so that none outlives a failure, and then raise the first failure."""
    for result in await asyncio.gather(*calls, return_exceptions=True):
        if result is not None:
            raise result
