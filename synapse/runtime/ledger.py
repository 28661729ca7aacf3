"""Folds a run's events into its result, so the two can never tell different stories."""

from dataclasses import replace
from typing import Any

from synapse.core import events
from synapse.core.messages import Usage
from synapse.core.redaction import Redactor
from synapse.core.result import CheckResult, Denial, RunResult


class Ledger:
    def __init__(self, listener: events.Emit) -> None:
        self.result = RunResult()
        self.redact = Redactor()
        self.listeners = [listener]

    def note(self, **fields: Any) -> None:
        self.result = replace(self.result, **fields)

    def emit(self, event: events.Event) -> None:
        event, result = self.redact(event), self.result
        match event:
            case events.TurnFinished(turn=turn, usage=usage):
                self.note(turns=turn, usage=result.usage + usage if result.turns else usage)
            case events.Compacted(usage=Usage() as usage):
                self.note(usage=result.usage + usage)
            case events.FellBack(provider=provider, model=model):
                self.note(provider=provider, model=model)
            case events.ToolDenied(tool=tool, reason=reason):
                self.note(denials=(*result.denials, Denial(tool, reason)))
            case events.CheckFinished(command=command, passed=passed, exit_code=exit_code):
                latest = {check.command: check for check in result.checks}
                latest[command] = CheckResult(command, passed, exit_code)
                self.note(checks=tuple(latest.values()))
            case events.Warned(message=message):
                if message in result.warnings:
                    return
                self.note(warnings=(*result.warnings, message))
        for listener in self.listeners:
            listener(event)
