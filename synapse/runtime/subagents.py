"""Sub-agents: the same loop on another seat, run as one of its parent's jobs."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from synapse.agent.jobs import Job, JobResult
from synapse.agent.limits import Budget, Limits
from synapse.agent.loop import Agent
from synapse.agent.pipeline import Guard
from synapse.agent.tool import Outcome
from synapse.config.providers import Provider
from synapse.core.errors import GaveUp, Paused, SynapseError, Unverified
from synapse.core.messages import UserMessage
from synapse.core.modes import Mode
from synapse.core.text import count, some
from synapse.delegation.profile import Profile
from synapse.runtime import prompt
from synapse.runtime.bench import Bench
from synapse.runtime.context import AgentContext
from synapse.runtime.options import RunOptions, Task
from synapse.runtime.resume import ResumePlan
from synapse.session.log import SubagentLog

if TYPE_CHECKING:
    from synapse.browser.request import BrowseRequest

_REPORT_BYTES = 16_000


@dataclass
class Subagents:
    """The sub-agents of one agent."""

    seat: AgentContext
    binding: Sequence[Guard]
    """Its gates, which hold its children too."""
    assemble: Callable[[AgentContext], Agent]

    def start(self, profile: Profile, task: str) -> Job:
        jobs, opening = self.seat.jobs, self.seat.opening
        waiting = opening and opening.waiting
        job = jobs.table.get(waiting.agents[0]) if waiting and waiting.agents else None
        is_paused = job and not (job.result or job.running)
        if job and is_paused and (job.record.profile, job.record.summary) == (profile.name, task):
            return jobs.resume(job, Subagent(self, profile, Task(task), job.handle, opening))
        return jobs.start(
            profile.name, task, lambda handle: Subagent(self, profile, Task(task), handle)
        )

    async def browse(self, request: "BrowseRequest", goal: str) -> Outcome:
        from synapse.runtime.visitor import Visitor

        jobs, profile = self.seat.jobs, request.profile
        job = jobs.start(profile.name, goal, lambda name: Visitor(self, request, Task(goal), name))
        await jobs.wait([job])
        return Outcome(jobs.deliver(job), bool(job.result and job.result.status == "done"))

    def could_pause(self, profile: Profile) -> bool:
        authority, team = self.seat.authority, self.seat.bench.workspace.config.extensions.delegates
        below = team if profile.has_tool("delegate") else ()
        has_gates = any(each.gates for each in (profile, *below))
        return has_gates or (authority.may_pause and authority.mode is Mode.ASK)


@dataclass
class Subagent:
    team: Subagents
    profile: Profile
    task: Task
    handle: str
    paused_under: ResumePlan | None = None
    """Its parent's opening, if it goes on from a pause."""
    is_review: bool = False
    error: SynapseError | None = None
    _seat: AgentContext | None = None

    async def run(self) -> JobResult:
        answer = ""
        try:
            answer = await self._work_in_time()
        except Paused as paused:
            paused.pending = replace(paused.pending, agents=(self.handle, *paused.pending.agents))
            raise
        except SynapseError as error:
            self.error, answer = error, error.message
        except asyncio.CancelledError:
            self._record_failures()
            raise
        self._record_failures()
        return self._result(answer)

    def _result(self, answer: str) -> JobResult:
        report = self.team.seat.bench.workspace.outputs.bound(answer, "report", _REPORT_BYTES)
        return JobResult(
            self.error.status if self.error else "completed", f"{report}\n\n{self.progress()}"
        )

    def progress(self) -> str:
        """What Synapse itself has seen it do."""
        if (seat := self._seat) is None:
            return "[It did not start.]"
        result, label = seat.ledger.result, seat.commons.claims.label
        checks = (*result.checks, *result.advisory_checks)
        verdicts = {True: "passed", False: "failed"}
        facts = {
            "Changed": sorted(map(label, seat.guard.written)),
            "Changed by it or by an agent beside it": sorted(map(label, seat.guard.maybe_written)),
            "Checks": [f"`{check.command}` {verdicts[check.passed]}" for check in checks],
            "Refused": [denial.reason for denial in result.denials],
        }
        told = (f"{name}: {some(items, 30)}." for name, items in facts.items() if items)
        return f"[{' '.join([count(result.turns, 'turn') + '.', *told])}]"

    def _record_failures(self) -> None:
        """However it ends. Or its parent could overlook them, once the run's own checks pass."""
        if (seat := self._seat) is None:
            return
        failed = [check for check in seat.ledger.result.checks if not check.passed]
        for check in failed:
            text = f"The check `{check.command}` failed for {self.handle}."
            seat.reporter().record(text, f"It last exited {check.exit_code}.")
        if isinstance(self.error, Unverified) and not failed:
            seat.reporter().record(self.error.message, "")

    @property
    def _limits(self) -> Limits:
        profile, turns = self.profile, self.team.seat.bench.workspace.config.limits.turns
        own = min(profile.max_turns or turns, turns)
        return Limits(own, profile.max_tokens, profile.max_cost, profile.timeout)

    async def _work_in_time(self) -> str:
        async with AsyncExitStack() as stack, self._limits.deadline():
            return await self._work(await self._take_a_seat(stack))

    async def _work(self, seat: AgentContext) -> str:
        agent, message = self.team.assemble(seat), seat.task
        try:
            if opening := seat.opening:
                for gate in (gate for gate in self.profile.gates if opening.rejects(gate.name)):
                    seat.commons.rejected_gates.note(gate, approved=False)
                results, calls = opening.settle_calls("", seat.audit, seat.ledger.emit)
                for result in results:
                    agent.conversation.add(result)
                await agent.pipeline.run(calls, agent.conversation.add)
                message = UserMessage("\n\n".join(opening.news))
            await agent.run(message)
        except GaveUp as gave_up:
            # It was told to end this way, with a summary.
            if ending := seat.ending:
                ending.message += f" It says: {gave_up.reason}"
                raise ending from None
            raise
        if self.is_review and seat.ending:
            raise seat.ending  # An answer that it was forced to give is no verdict.
        return agent.conversation.answer

    async def _take_a_seat(self, stack: AsyncExitStack) -> AgentContext:
        parent, profile = self.team.seat, self.profile
        commons, ledger = parent.commons, parent.ledger.for_child(self.handle)
        workspace = parent.bench.workspace.for_child(profile, self._limits, self.handle)
        chain, model = await commons.routes.open(profile, ledger.emit, stack)
        window, log = chain[0].quirks.context_window, SubagentLog(commons.log, self.handle)
        seat = AgentContext(
            commons=commons,
            bench=Bench(commons.workshop, workspace),
            model=model,
            window=window,
            task=prompt.request(self.task, workspace.outputs, window),
            topic=self.task.prompt,
            authority=parent.authority.for_child(workspace.policy, can_pause=not self.is_review),
            budgets=[
                Budget(self._limits, ledger),
                *(b.shared_with(ledger) for b in parent.budgets),
            ],
            log=log,
            ledger=ledger,
            opening=self.paused_under and self.paused_under.one_down(log.state),
            handle=self.handle,
            above=() if self.is_review else (parent.profile, *parent.above),
            inherited=() if self.is_review else self.team.binding,
            parent=parent.guard,
        )
        self._seat = seat = await self._briefed(seat, chain, stack)
        if not workspace.config.read_only:
            commons.claims.working.append(seat.guard)
            stack.callback(commons.claims.working.remove, seat.guard)
        stack.push_async_callback(seat.jobs.close)
        return seat

    async def _briefed(
        self, seat: AgentContext, chain: Sequence[Provider], stack: AsyncExitStack
    ) -> AgentContext:
        workspace, can_ask = seat.bench.workspace, seat.authority.can_ask
        git = await prompt.git_state(workspace, is_new=False)
        situation = prompt.environment(workspace, RunOptions(), chain, can_ask, git)
        return replace(seat, task=UserMessage(f"{situation}\n\n{seat.task.text}"))
