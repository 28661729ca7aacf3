"""The `give_up` tool."""

from synapse.runtime.capability import Capability
from synapse.runtime.context import AgentContext
from synapse.tools.give_up import GiveUp


def give_up(context: AgentContext) -> Capability:
    """Let the model end its work unfinished, and say why."""
    return Capability(tools=[GiveUp()])
