"""`report_finding` and `resolve_finding`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, StringConstraints

from synapse.agent.tool import Action, Arguments, Outcome, Tool
from synapse.core.events import Emit, FindingReported, FindingResolved
from synapse.core.frozen import Frozen
from synapse.core.result import Disposition
from synapse.core.text import shortened
from synapse.delegation.findings import Findings
from synapse.policy.decisions import Effects
from synapse.store.audit import Recorder

_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=4000)]


def _as_lines(value: Any) -> Any:
    """An objection is not turned away for its length, or for coming as a list."""
    text = "\n".join(map(str, value)) if isinstance(value, list) else str(value or "")
    return shortened(text.strip(), 8000)


class ReportArguments(Arguments):
    text: Annotated[str, BeforeValidator(_as_lines)] = Field(min_length=1)
    evidence: Annotated[str, BeforeValidator(_as_lines)] = Field(
        "", description="The path:line, or the command and its output"
    )


class ResolveArguments(Arguments):
    id: str
    disposition: Disposition
    reason: _Text


class ReportFinding(Frozen, Tool[ReportArguments]):
    name = "report_finding"
    description = (
        "Record one defect or piece of counter-evidence. The run fails until it is settled."
    )
    arguments = ReportArguments
    findings: Findings
    agent: str
    locate: Callable[[str], Path | None]
    audit: Recorder
    emit: Emit

    def plan(self, arguments: ReportArguments) -> Action:
        async def run() -> Outcome:
            return Outcome(f"Recorded as {self.record(arguments.text, arguments.evidence)}.")

        return Action(arguments.text, Effects(), run)

    def record(self, text: str, evidence: str) -> str:
        name = self.findings.report(self.agent, text, evidence, self.locate)
        self.audit("finding.reported", finding=name, text=text)
        self.emit(FindingReported(name, text))
        return name


class ResolveFinding(Frozen, Tool[ResolveArguments]):
    name = "resolve_finding"
    description = (
        "Answer a finding, and say what shows it. satisfied: it was repaired, or shown to be "
        "wrong. Only that and not_relevant let the run succeed. You can answer it again later."
    )
    arguments = ResolveArguments
    findings: Findings
    audit: Recorder
    emit: Emit

    def plan(self, arguments: ResolveArguments) -> Action:
        name, disposition, reason = arguments.id.upper(), arguments.disposition, arguments.reason

        async def run() -> Outcome:
            self.findings.resolve(name, disposition, reason)
            self.audit("finding.resolved", finding=name, disposition=disposition, reason=reason)
            self.emit(FindingResolved(name, disposition, reason))
            left = ", ".join(finding.id for finding in self.findings.unsettled())
            return Outcome(f"Recorded. Still unsettled: {left or 'none'}.")

        return Action(f"{name} {disposition}", Effects(), run)
