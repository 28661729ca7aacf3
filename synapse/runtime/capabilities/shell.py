"""The `shell` tool."""

from synapse.runtime.capability import Capability
from synapse.runtime.context import AgentContext
from synapse.tools.shell import RunCommand


def shell(agent: AgentContext) -> Capability:
    """Let the model run commands."""
    tool = RunCommand(agent.shells.commands, agent.outputs, agent.jobs)
    return Capability(tools=[tool], unavailable=unavailable_commands(agent, [tool.name]))


def unavailable_commands(agent: AgentContext, names: list[str]) -> list[str]:
    """Return those of some tools that run commands, but have no shell or nobody to approve them."""
    if not agent.shells.can_run_commands:
        return names
    return [name for name in names if not agent.authority.could_allow(name)]
