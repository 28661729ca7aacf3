"""A server's tools as the model is offered them, from the pin alone."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from synapse.agent.schema_tool import RawArguments, SchemaTool
from synapse.agent.tool import Action, Outcome
from synapse.core.errors import SynapseError, ToolError
from synapse.core.messages import Json
from synapse.mcp import content
from synapse.mcp.pins import Pin, PinnedTool
from synapse.mcp.server import Server
from synapse.policy.decisions import Effects

if TYPE_CHECKING:
    from synapse.mcp.link import Link

MAX_NAME = 64

READ_RESOURCE = "read_resource"
_READING = "Read a resource of this server. Without a uri, list its resources."


class ServerTool(SchemaTool):
    def __init__(self, server: Server, pinned: PinnedTool, name: str) -> None:
        self.name = name
        self.description = pinned.description
        self.pinned = pinned
        self.schema = pinned.input_schema
        self.own_name = f"mcp__{server.name}__{pinned.name}"
        self._server = server

    def plan(self, arguments: RawArguments) -> Action:
        subject = json.dumps(arguments.values, ensure_ascii=False, sort_keys=True)
        effects = Effects(subject=subject, server_tool=self.own_name)
        return Action(subject, effects, partial(self._run, arguments.values))

    async def ask(self, link: "Link", values: Json) -> Json:
        return await link.call(self.pinned.name, values)

    async def _run(self, values: Json) -> Outcome:
        try:
            link = await self._server.link()
            outcome = content.outcome_of(await self.ask(link, values))
        except SynapseError as error:
            if error.kind == "audit_failed":
                raise
            self._server.warn(" ".join(filter(None, (error.message, error.hint))))
            # What has drifted is text that nobody has looked at, so the model does not get it.
            if error.kind == "mcp_drift":
                reason = f"the MCP server {self._server.name!r} has changed since it was trusted"
                return Outcome(f"Refused: {reason}.", ok=False, refusals=[reason])
            raise ToolError(error.message) from None
        refusals = await link.launch.shell.sweep() if link.launch else []
        text = "\n".join([outcome.text, *(f"[Refused: {refusal}]" for refusal in refusals)])
        return replace(outcome, text=text, refusals=refusals)


class ReadResource(ServerTool):
    async def ask(self, link: "Link", values: Json) -> Json:
        if values.get("uri"):
            return await link.read(values["uri"])
        return {"content": [{"type": "text", "text": content.listing(await link.resources())}]}


def tools_of(server: Server, pin: Pin) -> list[ServerTool]:
    kinds = [(ServerTool, tool) for tool in pin.tools]
    if pin.has_resources:
        is_taken = any(tool.name == READ_RESOURCE for tool in pin.tools)
        schema = {"type": "object", "properties": {"uri": {"type": "string"}}}
        name = f"synapse_{READ_RESOURCE}" if is_taken else READ_RESOURCE
        kinds.append(
            (ReadResource, PinnedTool(name=name, description=_READING, input_schema=schema))
        )
    names = mapped_names(server.name, [tool.name for _, tool in kinds])
    return [
        kind(server, tool, name)
        for (kind, tool), name in zip(kinds, names, strict=True)
        if server.is_enabled(tool.name)
    ]


def mapped_names(server: str, tools: Sequence[str]) -> list[str]:
    """Names that every provider takes. A tool whose own name fits always keeps it."""
    own = [f"mcp__{server}__{tool}" for tool in tools]
    plain = [re.sub(r"[^A-Za-z0-9_-]", "_", name) for name in own]
    names = []
    for whole, name in zip(own, plain, strict=True):
        if len(name) > MAX_NAME or (name != whole and plain.count(name) > 1):
            digest = hashlib.sha256(whole.encode(errors="replace")).hexdigest()[:8]
            name = f"{name[: MAX_NAME - 9]}_{digest}"
        names.append(name)
    return names
