"""The tools of MCP servers."""

from typing import TYPE_CHECKING

from synapse.policy.decisions import Effects
from synapse.runtime.capability import Capability
from synapse.runtime.context import AgentContext

if TYPE_CHECKING:
    from synapse.mcp.tools import ServerTool


def mcp(agent: AgentContext) -> Capability:
    """Let the model call the tools of the run's trusted servers."""
    if agent.is_restricted:
        return Capability()  # A server cannot be made read-only for one agent alone.
    tools = agent.run.mcp_tools
    unavailable = [tool.name for tool in tools if not _could_be_allowed(agent, tool)]
    return Capability(tools=tools, unavailable=unavailable)


def _could_be_allowed(agent: AgentContext, tool: "ServerTool") -> bool:
    policy = agent.policy
    names = (tool.name, tool.full_name)
    if any(policy.forbids(name) for name in names):
        return False
    if any(rule.applies_to(*names) for rule in policy.rules.allow):
        return True
    decision = policy.decide(tool.name, Effects(server_tool=tool.full_name))
    return decision.verdict != "deny" and agent.authority.could_allow(tool.name)
