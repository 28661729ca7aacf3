"""Builds a run's result from its events, so that the two cannot disagree."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from synapse.core import events
from synapse.core.messages import Usage
from synapse.core.redaction import Redactor
from synapse.core.result import CheckResult, Denial, RunResult

_REPORTED_TREES = ("workspace", "before", "patched", "hidden")
"""A check's run on any other tree, which has only a part of the work, can only give a doubt."""


class ResultBuilder:
    """The one path of an agent's events: each is redacted, added to the result, and passed on.

    The listeners include the one that prints progress.
    """

    def __init__(self, listener: events.Emit) -> None:
        self.current = RunResult()
        """The result so far."""
        self.redact = Redactor()
        self.listeners = [listener]
        self.turns_started = 0
        self.last_usage = Usage()
        """The usage of the agent's own last turn."""
        self._total_usage = Usage(cost_usd=0)

    def for_subagent(self, handle: str) -> "ResultBuilder":
        """Return a sub-agent's builder. Its events come here too, marked with its handle."""
        return ResultBuilder(lambda event: self.emit(replace(event, agent=event.agent or handle)))

    def update(self, **fields: Any) -> None:
        """Set fields of the result that no event carries."""
        self.current = replace(self.current, **fields)

    def emit(self, event: events.Event) -> None:
        """Take one event. A warning that has been given already is dropped."""
        event = self.redact(event)
        if isinstance(event, events.Warned) and event.message in self.current.warnings:
            return
        self._apply(event)
        for listener in self.listeners:
            listener(event)

    def _apply(self, event: events.Event) -> None:
        result = self.current
        match event:
            case events.TurnStarted():
                self.turns_started += 1
            case events.TurnFinished(usage=usage):
                if not event.agent:
                    self.last_usage = usage
                self.update(turns=result.turns + 1)
                self._add_usage(usage)
            case events.Compacted(usage=Usage() as usage):
                self._add_usage(usage)
            case events.FellBack(agent=None, provider=provider, model=model):
                self.update(provider=provider, model=model)
            case events.ToolDenied(tool=tool, reason=reason):
                self.update(denials=(*result.denials, Denial(tool, reason)))
            case events.CheckFinished(agent=None, advisory=True):
                self.update(advisory_checks=_with_check(result.advisory_checks, event))
            case events.CheckFinished(agent=None) if event.tree in _REPORTED_TREES:
                self.update(checks=_with_check(result.checks, event))
            case events.Warned(message=message):
                self.update(warnings=(*result.warnings, message))

    def _add_usage(self, usage: Usage) -> None:
        self._total_usage += usage
        self.update(usage=self._total_usage)


def _with_check(
    checks: Sequence[CheckResult], event: events.CheckFinished
) -> tuple[CheckResult, ...]:
    """Add a check's result, in place of any earlier result of the same command."""
    latest = {check.command: check for check in checks}
    passed_before = None
    if event.tree == "before":
        passed_before = event.passed
    elif earlier := latest.get(event.command):
        passed_before = earlier.passed_before
    elif event.tree == "patched" and not event.advisory:  # The setup failed before.
        passed_before = False
    is_hidden = event.tree == "hidden"
    latest[event.command] = CheckResult(
        event.command, event.passed, event.exit_code, passed_before, is_hidden
    )
    return tuple(latest.values())
