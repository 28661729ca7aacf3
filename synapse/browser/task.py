"""The `browser_task` tool."""

from collections.abc import Awaitable, Callable
from functools import partial

from pydantic import Field

from synapse.agent.tool import Action, Arguments, Outcome, Tool
from synapse.browser.request import MAX_STEPS, BrowseRequest
from synapse.core.errors import InvalidError, ToolError
from synapse.core.frozen import Frozen
from synapse.policy.decisions import Effects
from synapse.policy.network import is_local


# `mcp serve` publishes this model's schema, with the docstring as its description.
class TaskArguments(Arguments):
    """A page to open, and a goal to reach from there."""

    url: str = Field(max_length=8000)
    goal: str = Field(min_length=1, description="What to do or confirm, with all that it takes")
    max_steps: int = Field(MAX_STEPS, ge=1, le=100)


class BrowserTask(Frozen, Tool[TaskArguments]):
    """Delegates a goal to a sub-agent that has a browser and nothing else."""

    name = "browser_task"
    description = (
        "Open a URL in a fresh browser, where a sub-agent works towards a goal and reports."
    )
    arguments = TaskArguments
    run_subagent: Callable[[BrowseRequest, str], Awaitable[Outcome]]
    """Runs the sub-agent on a request and a goal."""
    in_sandbox: bool
    """Whether the browser runs in the sandbox."""

    def plan(self, arguments: TaskArguments) -> Action:
        request = BrowseRequest(arguments.url, arguments.max_steps)
        try:
            url = request.start_url
        except InvalidError as error:
            raise ToolError(error.message) from None
        if self.in_sandbox and is_local(url.host):
            # A sandbox has its own loopback, with only what was started or allowed there.
            effects = Effects(subject=str(url))
        else:
            effects = Effects(url=url)
        summary = f"{arguments.url}: {arguments.goal}"
        return Action(summary, effects, partial(self.run_subagent, request, arguments.goal))
