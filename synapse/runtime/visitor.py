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
    def __init__(self, team: Subagents, request: BrowseRequest, task: Task, handle: str) -> None:
        super().__init__(team, request.profile, task, handle)
        self._request = request
        self._stopwatch = Stopwatch()

    async def _briefed(
        self, seat: AgentContext, chain: Sequence[Provider], stack: AsyncExitStack
    ) -> AgentContext:
        require_browser_extra()
        from synapse.runtime.browsing import open_browser

        tool, page = await open_browser(
            seat.bench, self._request, seat.audit, seat.ledger.emit, stack
        )
        authority = seat.authority.for_child(seat.bench.workspace.policy, can_pause=False)
        task = UserMessage(f"{seat.task.text}\n\n{page}")
        return replace(seat, browser=tool, task=task, authority=authority)

    def _result(self, answer: str) -> JobResult:
        result = RunResult(answer=answer, duration_ms=self._stopwatch.ms)
        browsed = BrowseResult.of(
            result.failed(self.error) if self.error else result, self._request.progress
        )
        told = asdict(browsed) | {"final_text": browsed.final_text[:_FINAL_TEXT]}
        return JobResult(browsed.status, json.dumps(told, ensure_ascii=False))
