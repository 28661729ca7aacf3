"""The sub-agent behind `browser_task`."""

import json
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import asdict, replace
from functools import partial

from synapse.agent.jobs import JobResult
from synapse.agent.tool import Outcome
from synapse.browser.request import BrowseRequest, BrowseResult, require_browser_extra
from synapse.core.clock import Stopwatch
from synapse.core.result import RunResult
from synapse.runtime.context import AgentContext, CapabilityFactory
from synapse.runtime.options import Task
from synapse.runtime.subagents import Subagent

_MAX_FINAL_TEXT = 2000


async def run_browser_agent(parent: AgentContext, request: BrowseRequest, goal: str) -> Outcome:
    """Run a browser agent as one of `parent`'s jobs, and return its report."""
    jobs = parent.jobs
    job = jobs.start(request.profile.name, goal, partial(BrowserSubagent, parent, request, goal))
    await jobs.wait([job])
    return Outcome(jobs.deliver(job), ok=job.status == "done")


class BrowserSubagent(Subagent):
    """A sub-agent that has a browser, and reports in the JSON of `browse`."""

    def __init__(
        self, parent: AgentContext, request: BrowseRequest, goal: str, handle: str
    ) -> None:
        super().__init__(parent, request.profile, Task(goal), handle)
        self._request = request
        self._stopwatch = Stopwatch()

    async def _set_up(
        self, context: AgentContext, stack: AsyncExitStack
    ) -> tuple[AgentContext, Sequence[CapabilityFactory]]:
        require_browser_extra()
        from synapse.runtime.capabilities.browser.launch import open_browser

        browser = await open_browser(
            self._request, context.workspace, context.shells, context.audit, context.emit, stack
        )
        context = replace(
            context,
            pinned_task=browser.with_first_page(context.pinned_task),
            authority=context.authority.without_pauses(),  # The page would be lost in a pause.
        )
        return context, (*context.run.browser_capabilities, browser.capability)

    def _job_result(self, answer: str) -> JobResult:
        result = RunResult(answer=answer, duration_ms=self._stopwatch.ms)
        if self.error:
            result = result.failed(self.error)
        browsed = BrowseResult.from_run(result, self._request.progress)
        browsed = replace(browsed, final_text=browsed.final_text[:_MAX_FINAL_TEXT])
        return JobResult(browsed.status, json.dumps(asdict(browsed), ensure_ascii=False))
