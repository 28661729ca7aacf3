"""Folds a run's events into its result, so the two can never tell different stories."""

from dataclasses import replace
from typing import Any

from synapse.core import events
from synapse.core.messages import Usage
from synapse.core.redaction import Redactor
from synapse.core.result import CheckResult, Denial, RunResult


class ResultBuilder:
    def __init__(self, listener: events.Emit) -> None:
        self.result = RunResult()
        self.redact = Redactor()
        self.listeners = [listener]
        self.asked = 0
        self.last = Usage()
        self._spent = Usage(cost_usd=0)

    def for_child(self, handle: str) -> "ResultBuilder":
        """Its events come here too, marked as its own."""
        return ResultBuilder(lambda event: self.emit(replace(event, agent=event.agent or handle)))

    def update(self, **fields: Any) -> None:
        self.result = replace(self.result, **fields)

    def emit(self, event: events.Event) -> None:
        event, result = self.redact(event), self.result
        match event:
            case events.TurnStarted():
                self.asked += 1
            case events.TurnFinished(usage=usage):
                self.last = self.last if event.agent else usage
                self.update(turns=result.turns + 1)
                self._spend(usage)
            case events.Compacted(usage=Usage() as usage):
                self._spend(usage)
            case events.FellBack(agent=None, provider=provider, model=model):
                self.update(provider=provider, model=model)
            case events.ToolDenied(tool=tool, reason=reason):
                self.update(denials=(*result.denials, Denial(tool, reason)))
            case events.CheckFinished(agent=None, command=command):
                name = "advisory_checks" if event.advisory else "checks"
                latest = {check.command: check for check in getattr(result, name)}
                latest[command] = CheckResult(command, event.passed, event.exit_code)
                self.update(**{name: tuple(latest.values())})
            case events.Warned(message=message):
                if message in result.warnings:
                    return
                self.update(warnings=(*result.warnings, message))
        for listener in self.listeners:
            listener(event)

    def _spend(self, usage: Usage) -> None:
        self._spent += usage
        self.update(usage=self._spent)
