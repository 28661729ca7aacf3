"""Connects the trusted MCP servers to a run. None starts before its first call, unless required."""

from contextlib import AsyncExitStack
from typing import TYPE_CHECKING

from synapse.agent.authority import Authority
from synapse.core.errors import InvalidError
from synapse.core.events import Emit, Warned
from synapse.core.modes import Mode
from synapse.policy.decisions import Effects, Policy
from synapse.runtime.shells import Shells
from synapse.store.audit import Recorder

if TYPE_CHECKING:
    from synapse.mcp.tools import ServerTool


async def server_tools(
    workshop: Shells,
    audit: Recorder,
    emit: Emit,
    cleanup: AsyncExitStack,
    *,
    start: bool = True,
) -> "list[ServerTool]":
    workspace = workshop.workspace.original_workspace
    if not (configs := workspace.config.settings.mcp):
        return []
    from synapse.mcp.launch import Launcher
    from synapse.mcp.server import Server
    from synapse.mcp.tools import tools_of

    launcher, tools = Launcher(workspace.env), []
    if workspace.config.is_confined:
        sandbox = workshop.backends.commands
        launcher = Launcher(
            workspace.env, workspace.config.roots, sandbox, workspace.config.variables
        )
    for name, config in configs.items():
        server = Server(name, config, launcher, lambda text: emit(Warned(text)), audit)
        cleanup.push_async_callback(server.close)
        workshop.guests.append(server.leave_the_sandbox)
        try:
            tools += tools_of(server, server.pin())
        except InvalidError as error:
            if config.required:
                raise
            if error.kind != "mcp_untrusted" or _is_wanted(name, workspace.policy):
                emit(Warned(f"{error.message} Its tools are not offered. {error.hint}"))
        if config.required and start:
            await server.link()
            # It has shown that it works. In a sandbox it must not write before a checkpoint.
            await server.leave_the_sandbox()
    return tools


def can_call(tool: "ServerTool", policy: Policy, authority: Authority) -> bool:
    names = (tool.name, tool.own_name)
    if any(map(policy.forbids, names)):
        return False
    verdict = policy.decide(tool.name, Effects(server_tool=tool.own_name)).verdict
    has_rule = any(rule.names(*names) for rule in policy.rules.allow)
    return has_rule or (verdict != "deny" and authority.could_allow(tool.name))


def _is_wanted(server: str, policy: Policy) -> bool:
    """Whether this run would use it. Otherwise a server may stay untrusted with no warning."""
    prefix = f"mcp__{server}__"
    is_named = any(r.tool.startswith(prefix) or r.names(prefix) for r in policy.rules.allow)
    return is_named or policy.mode is Mode.FULL_ACCESS
