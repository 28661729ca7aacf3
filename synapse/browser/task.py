"""`browser_task`: hands a goal to a sub-agent that has a browser and nothing else."""

from collections.abc import Awaitable, Callable
from functools import partial

from pydantic import Field

from synapse.agent.tool import Action, Arguments, Outcome, Tool
from synapse.browser.request import MAX_STEPS, BrowseRequest
from synapse.core.errors import InvalidError, ToolError
from synapse.core.frozen import Frozen
from synapse.policy.decisions import Effects
from synapse.policy.network import is_local


class TaskArguments(Arguments):
    url: str = Field(max_length=8000)
    goal: str = Field(min_length=1, description="What to do or confirm, with all that it takes")
    max_steps: int = Field(MAX_STEPS, ge=1, le=100)


class BrowserTask(Frozen, Tool[TaskArguments]):
    name = "browser_task"
    description = (
        "Open a URL in a fresh browser, where a sub-agent works towards a goal and reports."
    )
    arguments = TaskArguments
    carry_out: Callable[[BrowseRequest, str], Awaitable[Outcome]]
    is_confined: bool

    def plan(self, arguments: TaskArguments) -> Action:
        try:
            url = (request := BrowseRequest(arguments.url, arguments.max_steps)).target
        except InvalidError as error:
            raise ToolError(error.message) from None
        # A sandbox's loopback is its own, and holds only what was started or allowed there.
        is_inside = self.is_confined and is_local(url.host)
        effects = Effects(subject=str(url)) if is_inside else Effects(url=url)
        summary = f"{arguments.url}: {arguments.goal}"
        return Action(summary, effects, partial(self.carry_out, request, arguments.goal))
