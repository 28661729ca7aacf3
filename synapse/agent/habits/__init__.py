"""Understands the calls that models make in the habits of other agents.

`habits.toml` holds the habits. A call that its tool accepts as it is loads none of them.
"""

import re
from collections.abc import Mapping
from typing import Any

from synapse.agent.habits.signs import ARGV_START, MAX_SECONDS, PATCH_START
from synapse.agent.tool import Tool
from synapse.core.errors import ToolError
from synapse.core.frozen import Frozen
from synapse.core.messages import ToolCall
from synapse.policy.rules import TOOLS


class Translation(Frozen):
    """A call as the model wrote it, and as a call of one of the agent's own tools."""

    written: ToolCall
    call: ToolCall
    problem: str | None = None
    """What the model is told, if the call has no single meaning."""


def translate(written: ToolCall, tools: Mapping[str, Tool[Any]]) -> Translation:
    """Return what a call means. The name of one of `tools` always means that tool."""
    tool = tools.get(written.name)
    if tool and _is_plain(written, tool):
        return Translation(written, written)
    from synapse.agent.habits.calls import own_call

    try:
        return Translation(written, own_call(written, tools))
    except ToolError as error:
        return Translation(written, written, str(error))


def own_name(name: str) -> str:
    """Return the tool that a name in a stored conversation stands for."""
    if name in TOOLS or name.startswith(("mcp__", "plugin__")):
        return name
    from synapse.agent.habits.table import load_table

    return load_table().tool_named(name, ()) or name


def _is_plain(call: ToolCall, tool: Tool[Any]) -> bool:
    """Say whether a tool accepts a call as it is, and would take it as the model means it."""
    try:
        arguments = tool.parse(call.arguments)
    except ToolError:
        return False
    if call.name in ("shell", "job") and (arguments.timeout or 0) > MAX_SECONDS:
        return False
    if call.name == "shell":
        return not (PATCH_START in arguments.command or re.match(ARGV_START, arguments.command))
    return True
