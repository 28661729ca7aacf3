"""The `ask_user` tool."""

from synapse.runtime.capability import Capability
from synapse.runtime.context import AgentContext


def ask_user(context: AgentContext) -> Capability:
    """Let the model pause the run with a question, under `--pause-for-approval`."""
    if not context.config.options.pause:
        return Capability()
    from synapse.tools.ask_user import AskUser

    return Capability(required_tools=[AskUser()])
