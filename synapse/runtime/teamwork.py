"""Connects sub-agents, findings, gates and hooks to one agent. What it lacks is not imported."""

import os
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from synapse.agent.conversation import Conversation
from synapse.agent.loop import Agent, FinishCondition
from synapse.agent.pipeline import Guard
from synapse.agent.tool import Tool
from synapse.core.messages import Json, Pending
from synapse.delegation.findings import FindingsInbox, FindingsResolved
from synapse.runtime.context import AgentContext

if TYPE_CHECKING:
    from synapse.delegation.gates import Gates
    from synapse.plugins.hooks import Hooks
    from synapse.runtime.subagents import Subagents

MAX_DEPTH = 2


class Teamwork:
    def __init__(self, seat: AgentContext, assemble: Callable[[AgentContext], Agent]) -> None:
        self._seat = seat
        self._extensions = seat.bench.workspace.config.extensions
        self._gates, self._hooks = self._its_gates(), self._its_hooks()
        binding = [*seat.inherited, *filter(None, [self._gates])]
        self.guards: list[Guard] = [*binding, *filter(None, [self._hooks])]
        self.tools: dict[str, Tool[Any]] = {self._gates.name: self._gates} if self._gates else {}
        self._team: Subagents | None = None
        if self._extensions.subagent_profiles or seat.has_tool("browser_task"):
            from synapse.runtime import subagents

            self._team = subagents.Subagents(seat, binding, assemble)
            self.guards = [seat.commons.rejected_gates, *self.guards, seat.guard]
            self._add_delegate(self._team)
            self._add_browser_task(self._team)
        self._add_finding_tools()
        self._can_resolve = "resolve_finding" in self.tools
        self.reminder = FindingsInbox(
            seat.commons.findings, lambda: seat.jobs.reports_delivered, self._can_resolve
        )

    @property
    def prelude(self) -> str:
        """What the checks of a plugin's profile need, to find that plugin's scripts."""
        if (folder := self._seat.profile.plugin) is None:
            return ""
        from synapse.plugins.exchange import prelude

        return prelude(folder)

    def before_checks(self, conversation: Conversation) -> list[FinishCondition]:
        if self._hooks is None:
            return []
        from synapse.plugins.hooks import FinishHooks

        workshop = self._seat.commons.workshop

        async def about() -> Json:
            await workshop.hold_still()
            root, changed = workshop.tracker.root, await workshop.tracker.changed()
            changes = [
                {"path": os.path.relpath(p, root), "kind": changed[p]} for p in sorted(changed)
            ]
            return {"answer": conversation.answer, "changes": changes}

        return [FinishHooks(self._hooks, about, workshop.workspace.config.check_rounds)]

    def after_checks(self, conversation: Conversation) -> list[FinishCondition]:
        seat, rounds = self._seat, self._seat.bench.workspace.config.check_rounds
        conditions: list[FinishCondition] = []
        if seat.handle is None:
            conditions.append(
                FindingsResolved(seat.commons.findings, rounds if self._can_resolve else 0)
            )
            conditions += [seat.commons.rejected_gates.are_lifted] if self._team else []
            if self._team and (reviewer := self._extensions.reviewer):
                from synapse.runtime.review import Review

                conditions.append(Review(seat, self._team, reviewer, conversation, rounds))
        return [*conditions, *([self._gates.are_passed] if self._gates else [])]

    def _add_delegate(self, team: "Subagents") -> None:
        from synapse.delegation.delegate import Delegate

        seat = self._seat
        profiles = {
            each.name: each
            for each in self._extensions.delegates
            if all(own.may_delegate_to(each.name) for own in (seat.profile, *seat.above))
            and seat.bench.workspace.policy.may_use(Delegate.name, each.name)
            and (seat.commons.can_resume or not each.gates)
        }
        if profiles and seat.has_tool(Delegate.name) and len(seat.guard.ancestors) < MAX_DEPTH:
            in_step = seat.commons.routes.replay is not None
            self.tools[Delegate.name] = Delegate(profiles, team, seat.jobs, in_step=in_step)

    def _add_browser_task(self, team: "Subagents") -> None:
        if self._seat.has_tool("browser_task"):
            from synapse.browser.task import BrowserTask

            is_confined = self._seat.bench.workspace.config.is_confined
            self.tools[BrowserTask.name] = BrowserTask(team.browse, is_confined)

    def _add_finding_tools(self) -> None:
        """Only the main agent answers findings, or one in the middle could bury them."""
        seat, findings = self._seat, self._seat.commons.findings
        reports = seat.has_tool("report_finding")
        resolves = not seat.handle and bool(
            self._extensions.subagent_profiles or (not reports and findings.unsettled())
        )
        if reports:
            self.tools["report_finding"] = seat.reporter()
        if resolves:
            from synapse.delegation.finding_tools import ResolveFinding

            self.tools[ResolveFinding.name] = ResolveFinding(findings, seat.audit, seat.ledger.emit)

    def _its_gates(self) -> "Gates | None":
        if not (seat := self._seat).profile.gates:
            return None
        from synapse.delegation.gates import Gates

        def is_approved(gate: Pending) -> bool:
            # A replay is left only those calls that a person approved then.
            return bool(
                seat.commons.routes.replay or (seat.opening and seat.opening.approves(gate))
            )

        earlier = seat.log.state.since_prompt()
        return Gates(
            seat.profile.gates,
            seat.bench.workspace.policy,
            earlier,
            is_approved,
            seat.commons.rejected_gates,
        )

    def _its_hooks(self) -> "Hooks | None":
        if not self._extensions.has_hooks:
            return None
        from synapse.plugins.hooks import Hooks

        seat, workspace = self._seat, self._seat.bench.workspace
        return Hooks(
            plugins=self._extensions.plugins,
            policy=workspace.policy,
            shell=partial(seat.commons.workshop.hook_shell, read_only=seat.bench.is_narrowed),
            outputs=workspace.outputs,
            who={"agent": seat.handle, "profile": seat.profile.name},
            audit=seat.audit,
            emit=seat.ledger.emit,
        )
