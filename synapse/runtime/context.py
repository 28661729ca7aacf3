"""What an agent is assembled from: what all of a run's agents share, and what each has alone."""

from collections.abc import Sequence
from dataclasses import field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from synapse.agent.authority import Authority
from synapse.agent.jobs import Jobs
from synapse.agent.limits import Budget
from synapse.agent.loop import Model
from synapse.agent.pipeline import Guard
from synapse.agent.steering import Steering
from synapse.agent.tool import Tool
from synapse.core.errors import LimitReached
from synapse.core.frozen import Frozen
from synapse.core.messages import UserMessage
from synapse.delegation.claims import ClaimGuard, Claims
from synapse.delegation.findings import Findings
from synapse.delegation.profile import Profile
from synapse.runtime.bench import Bench
from synapse.runtime.models import LiveModels
from synapse.runtime.options import RunOptions
from synapse.runtime.result import ResultBuilder
from synapse.runtime.resume import ResumePlan
from synapse.runtime.shells import Shells
from synapse.session.log import SessionLog
from synapse.store.audit import AuditLog, Recorder
from synapse.verify.schema import Schema

if TYPE_CHECKING:
    from synapse.delegation.finding_tools import ReportFinding
    from synapse.delegation.gates import RejectedGates
    from synapse.mcp.tools import ServerTool

_ITS_OWN = ("give_up", "todo", "report_finding")
"""They reach nothing outside the conversation, so a child may have them if its parent does not."""


class RunContext(Frozen):
    workshop: Shells
    foreign: "Sequence[ServerTool]"
    options: RunOptions
    schema: Schema | None
    routes: LiveModels
    log: SessionLog
    audit: AuditLog
    can_resume: bool
    """Whether a gate could be passed."""
    steering: Steering = field(default_factory=Steering)

    @cached_property
    def findings(self) -> Findings:
        return Findings(self.log, self.workshop.workspace.config.root)

    @cached_property
    def rejected_gates(self) -> "RejectedGates":
        from synapse.delegation.gates import RejectedGates

        return RejectedGates(self.log, self.workshop.workspace.policy)

    @cached_property
    def claims(self) -> Claims:
        return Claims(self.workshop.tracker, self.routes.ledger.emit)


class AgentContext(Frozen):
    commons: RunContext
    bench: Bench
    model: Model
    window: int
    task: UserMessage
    topic: str
    """What notes from memory are chosen for."""
    authority: Authority
    budgets: Sequence[Budget]
    log: SessionLog
    ledger: ResultBuilder
    opening: ResumePlan | None
    """How it takes up what an earlier run left."""
    browser: "Tool[Any] | None" = None
    """An agent that has one has little else: nothing of the project's is shown to a web page."""
    handle: str | None = None
    """None for the main agent, which has none of what follows."""
    above: tuple[Profile, ...] = ()
    """The profiles whose tools bound its own."""
    inherited: Sequence[Guard] = ()
    parent: ClaimGuard | None = None

    @property
    def profile(self) -> Profile:
        return self.bench.workspace.config.extensions.profile

    @property
    def ending(self) -> LimitReached | None:
        """The limit that it has been told is ending its work."""
        return next(filter(None, (budget.last_turn_limit for budget in self.budgets)), None)

    @cached_property
    def audit(self) -> Recorder:
        record = self.commons.audit.record
        return partial(record, agent=self.handle) if self.handle else record

    @cached_property
    def jobs(self) -> Jobs:
        jobs = Jobs(self.commons.log, self.handle, self.audit, self.ledger.emit)
        if self.opening:
            waiting = self.opening.waiting
            jobs.restore(self.log.state, waiting.agents if waiting else ())
        return jobs

    @cached_property
    def guard(self) -> ClaimGuard:
        return self.commons.claims.guard_for(self.handle or "the main agent", self.parent)

    def reporter(self) -> "ReportFinding":
        from synapse.delegation.finding_tools import ReportFinding

        name, locate = self.handle or self.profile.name, self.bench.files.readable_file
        return ReportFinding(self.commons.findings, name, locate, self.audit, self.ledger.emit)

    def has_tool(self, name: str) -> bool:
        if self.browser:
            return name == "give_up"
        if self.handle and name in ("report_finding", "remember"):
            return name == "report_finding"  # What is worth keeping goes into its report.
        bounds = () if name in _ITS_OWN else self.above
        return all(profile.has_tool(name) for profile in (self.profile, *bounds))
