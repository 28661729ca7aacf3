"""The sub-agent behind `browser_task`."""

import json
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import asdict, replace

from synapse.agent.jobs import JobResult
from synapse.browser.request import BrowseRequest, BrowseResult, require_browser_extra
from synapse.config.providers import Provider
from synapse.core.clock import Stopwatch
from synapse.core.messages import UserMessage
from synapse.core.result import RunResult
from synapse.runtime.context import AgentContext
from synapse.runtime.options import Task
from synapse.runtime.subagents import Subagent, Subagents

_FINAL_TEXT = 2000


class Visitor(Subagent):
    def __init__(self, team: Subagents, visit: BrowseRequest, task: Task, handle: str) -> None:
        super().__init__(team, visit.profile, task, handle)
        self._visit = visit
        self._stopwatch = Stopwatch()

    async def _briefed(
        self, seat: AgentContext, chain: Sequence[Provider], stack: AsyncExitStack
    ) -> AgentContext:
        require_browser_extra()
        from synapse.runtime.browsing import open_browser

        tool, page = await open_browser(
            seat.bench, self._visit, seat.audit, seat.ledger.emit, stack
        )
        authority = seat.authority.for_child(seat.bench.site.policy, can_pause=False)
        task = UserMessage(f"{seat.task.text}\n\n{page}")
        return replace(seat, browser=tool, task=task, authority=authority)

    def _ending(self, answer: str) -> JobResult:
        result = RunResult(answer=answer, duration_ms=self._stopwatch.ms)
        visited = BrowseResult.of(
            result.failed(self.error) if self.error else result, self._visit.progress
        )
        told = asdict(visited) | {"final_text": visited.final_text[:_FINAL_TEXT]}
        return JobResult(visited.status, json.dumps(told, ensure_ascii=False))
