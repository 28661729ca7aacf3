"""The tools `report_finding` and `resolve_finding`."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, StringConstraints

from synapse.agent.tool import Action, Arguments, Outcome, Tool
from synapse.core.events import Emit, FindingReported, FindingResolved
from synapse.core.frozen import Frozen
from synapse.core.result import Disposition
from synapse.core.text import truncate_middle
from synapse.delegation.findings import Findings, LocateFile
from synapse.policy.decisions import Effects
from synapse.store.audit import Recorder

_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=4000)]


def _as_text(value: Any) -> Any:
    """Make any value a bounded text, so that no finding is refused for its length or its type."""
    if isinstance(value, list):
        value = "\n".join(str(line) for line in value)
    return truncate_middle(str(value or "").strip(), 8000)


class ReportArguments(Arguments):
    """The arguments of `report_finding`."""

    text: Annotated[str, BeforeValidator(_as_text)] = Field(min_length=1)
    evidence: Annotated[str, BeforeValidator(_as_text)] = Field(
        "", description="The path:line, or the command and its output"
    )


class ResolveArguments(Arguments):
    """The arguments of `resolve_finding`."""

    id: str
    disposition: Disposition
    reason: _Text


class ReportFinding(Frozen, Tool[ReportArguments]):
    """The tool with which an agent records a finding."""

    name = "report_finding"
    description = (
        "Record one defect or piece of counter-evidence. The run fails until it is settled."
    )
    arguments = ReportArguments
    findings: Findings
    agent: str
    locate: LocateFile
    audit: Recorder
    emit: Emit

    def plan(self, arguments: ReportArguments) -> Action:
        async def run() -> Outcome:
            return Outcome(f"Recorded as {self.record(arguments.text, arguments.evidence)}.")

        return Action(arguments.text, Effects(), run)

    def record(self, text: str, evidence: str) -> str:
        """Log, audit and announce a finding. Return its id."""
        finding_id = self.findings.report(self.agent, text, evidence, self.locate)
        self.audit("finding.reported", finding=finding_id, text=text)
        self.emit(FindingReported(finding_id, text))
        return finding_id


class ResolveFinding(Frozen, Tool[ResolveArguments]):
    """The tool with which the main agent answers a finding."""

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
        finding_id = arguments.id.upper()
        disposition = arguments.disposition
        reason = arguments.reason

        async def run() -> Outcome:
            self.findings.resolve(finding_id, disposition, reason)
            self.audit(
                "finding.resolved", finding=finding_id, disposition=disposition, reason=reason
            )
            self.emit(FindingResolved(finding_id, disposition, reason))
            unsettled = ", ".join(finding.id for finding in self.findings.unsettled())
            return Outcome(f"Recorded. Still unsettled: {unsettled or 'none'}.")

        return Action(f"{finding_id} {disposition}", Effects(), run)
