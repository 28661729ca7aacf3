"""`mcp list`, `tools`, `trust` and `call`. The user asks for these, so they run on the host."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from synapse.config.process_env import ProcessEnv
from synapse.config.settings import McpServer
from synapse.core.errors import InvalidError, ToolError
from synapse.core.messages import Json
from synapse.mcp import content, pins, saved, secrets
from synapse.mcp.launch import Launcher
from synapse.mcp.server import Server
from synapse.mcp.tools import ServerTool, tools_of
from synapse.session.log import new_session_id

_STATES = {"mcp_untrusted": "untrusted", "mcp_drift": "changed"}


def describe_all(env: ProcessEnv) -> list[Json]:
    servers = saved.all_servers(env)
    return [describe(env, name, server) for name, server in servers.items()]


def describe(env: ProcessEnv, name: str, config: McpServer) -> Json:
    state, problem = "trusted", None
    try:
        pins.trusted(env, name, config, thorough=False)
    except InvalidError as error:
        state, problem = _STATES.get(error.kind, "damaged"), error.message
    facts = {"name": name, "transport": "http" if config.url else "stdio", **config.model_dump()}
    return facts | {"trusted": problem is None, "status": state, "problem": problem}


def list_tools(env: ProcessEnv, name: str) -> list[Json]:
    """From the pin, as a run offers them."""
    server = _server(env, name, lambda _: None)
    return list(map(_describe_tool, tools_of(server, server.pin())))


async def trust(env: ProcessEnv, name: str) -> Json:
    async with _using(env, name) as (server, warnings):
        saved.check_name(name)
        pin, changes = await server.inspect(), []
        with suppress(InvalidError):
            changes = pins.differences(before, pin) if (before := pins.load(env, name)) else []
        server.audit("mcp.trusted", sync=True, server=name, launch=pin.launch, files=pin.files)
        pins.save(env, name, pin)
    return {
        "name": name,
        "trusted": True,
        **pin.launch,
        **pin.model_dump(include={"program", "files", "protocol"}),
        "variables": secrets.variables(server.config),
        "tools": list(map(_describe_tool, tools_of(server, pin))),
        "changes": changes,
        "warnings": warnings,
    }


def untrust(env: ProcessEnv, name: str) -> None:
    _server(env, name, lambda _: None).audit("mcp.untrusted", sync=True, server=name)
    pins.forget(env, name)


async def call(env: ProcessEnv, name: str, tool_name: str, arguments: str) -> Json:
    async with _using(env, name) as (server, warnings):
        tools = tools_of(server, server.pin())
        tool = next((each for each in tools if tool_name in (each.pinned.name, each.name)), None)
        if tool is None:
            message = f"The MCP server {name!r} has no enabled tool {tool_name!r}."
            raise InvalidError("no_tool", message, hint=f"See: synapse mcp tools {name}")
        try:
            values = tool.parse(arguments).values
        except ToolError as error:
            raise InvalidError("usage", str(error)) from None
        link = await server.link()
        server.audit("mcp.called", sync=True, server=name, tool=tool.name, arguments=values)
        result = await tool.ask(link, values)
    outcome = content.outcome_of(result)
    return {
        "is_error": not outcome.ok,
        "text": outcome.text,
        "content": result.get("content") or result.get("contents") or [],
        "structured_content": result.get("structuredContent"),
        "warnings": warnings,
    }


@asynccontextmanager
async def _using(env: ProcessEnv, name: str) -> AsyncIterator[tuple[Server, list[str]]]:
    warnings: list[str] = []
    server = _server(env, name, warnings.append)
    try:
        yield server, warnings
    finally:
        await server.close()


def _server(env: ProcessEnv, name: str, warn: Callable[[str], None]) -> Server:
    redact = env.redactor()
    audit = env.audit_log(new_session_id(), redact)
    return Server(name, saved.find(env, name), Launcher(env), warn, audit.record)


def _describe_tool(tool: ServerTool) -> Json:
    return {**tool.pinned.model_dump(), "offered_as": tool.name}
