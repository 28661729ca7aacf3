"""The browser: the `browser_task` tool here, and the agent that it starts in `subagent`."""

from functools import partial

from synapse.runtime.capability import Capability
from synapse.runtime.context import AgentContext


def browser_task(context: AgentContext) -> Capability:
    """Let the model hand a goal to a browser agent, if its profile asks for that."""
    if not context.has_tool("browser_task"):
        return Capability()
    from synapse.browser.task import BrowserTask
    from synapse.runtime.capabilities.browser.subagent import run_browser_agent

    tool = BrowserTask(partial(run_browser_agent, context), context.config.sandboxes_commands)
    return Capability(tools=[tool])
