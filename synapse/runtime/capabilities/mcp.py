"""The tools of MCP servers."""

from typing import TYPE_CHECKING

from synapse.policy.decisions import Effects
from synapse.runtime.capability import Capability
from synapse.runtime.context import AgentContext

if TYPE_CHECKING:
    from synapse.mcp.tools import ServerTool


def mcp(context: AgentContext) -> Capability:
    """Let the model call the tools of the run's trusted servers."""
    if context.is_read_only_subagent:
        return Capability()  # A server cannot be made read-only for one agent alone.
    tools = context.run.mcp_tools
    hidden_tools = [tool.name for tool in tools if not _could_be_allowed(context, tool)]
    return Capability(tools=tools, hidden_tools=hidden_tools)


def _could_be_allowed(context: AgentContext, tool: "ServerTool") -> bool:
    policy = context.policy
    names = (tool.name, tool.full_name)
    if any(policy.forbids(name) for name in names):
        return False
    if any(rule.applies_to(*names) for rule in policy.rules.allow):
        return True
    decision = policy.decide(tool.name, Effects(server_tool=tool.full_name))
    return decision.verdict != "deny" and context.authority.could_allow(tool.name)
