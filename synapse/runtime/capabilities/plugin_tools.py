"""The tools that plugins define as commands."""

from synapse.runtime.capabilities.shell import unusable_command_tools
from synapse.runtime.capability import Capability
from synapse.runtime.context import AgentContext


def plugin_tools(context: AgentContext) -> Capability:
    """Let the model call the active plugins' tools, which run in its shell."""
    plugins = context.config.extensions.plugins
    if not plugins:
        return Capability()
    from synapse.plugins.tools import CommandTool

    tools = [
        CommandTool(plugin, spec, context.shells.commands, context.outputs)
        for plugin in plugins
        for spec in plugin.manifest.tools
    ]
    names = [tool.name for tool in tools]
    return Capability(tools=tools, hidden_tools=unusable_command_tools(context, names))
