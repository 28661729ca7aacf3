"""The tools that plugins define as commands."""

from synapse.runtime.capabilities.shell import unavailable_commands
from synapse.runtime.capability import Capability
from synapse.runtime.context import AgentContext


def plugin_tools(agent: AgentContext) -> Capability:
    """Let the model call the active plugins' tools, which run in its shell."""
    plugins = agent.config.extensions.plugins
    if not plugins:
        return Capability()
    from synapse.plugins.tools import CommandTool

    tools = [
        CommandTool(plugin, spec, agent.shells.commands, agent.outputs)
        for plugin in plugins
        for spec in plugin.manifest.tools
    ]
    names = [tool.name for tool in tools]
    return Capability(tools=tools, unavailable=unavailable_commands(agent, names))
