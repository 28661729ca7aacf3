"""One live connection to a server, through the official SDK."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

from mcp import Client, MCPError, types
from synapse import __version__
from synapse.config.settings import McpServer
from synapse.core import strict_json
from synapse.core.errors import SynapseError
from synapse.core.messages import Json
from synapse.core.redaction import Redactor
from synapse.core.schema import Validator
from synapse.core.text import one_line, without_colour
from synapse.mcp import transport
from synapse.mcp.launch import BOOTSTRAP, Launch
from synapse.mcp.pins import PinnedTool

T = TypeVar("T")

MAX_LISTED = 2000
MAX_TOOL_BYTES = 100_000

_KEPT_BYTES = 8000
_CLOSING_SECONDS = 3

# Without a handler, the SDK's tracebacks would go to our stderr.
for _logger in ("mcp", "client"):
    logging.getLogger(_logger).addHandler(logging.NullHandler())


class ServerFailed(SynapseError):
    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__("mcp_failed", message, hint=hint)


class Link:
    def __init__(
        self,
        name: str,
        server: McpServer,
        launch: Launch | None,
        redact: Redactor,
        warn: Callable[[str], None],
    ) -> None:
        """`server` has its values in place."""
        self.launch = launch
        self.tools: list[PinnedTool] = []
        self.protocol = ""
        self.has_resources = False
        self._name = name
        self._server = server
        self._redact = redact
        self._warn = warn
        self._errors = b""
        self._status = ""
        self._has_strayed = False
        self._is_broken = False
        self._closing = asyncio.Event()
        self._holding: asyncio.Task[None] | None = None

    @property
    def is_alive(self) -> bool:
        is_stale = self.launch is not None and self.launch.shell.is_stale
        return bool(
            self._holding and not self._holding.done() and not (self._is_broken or is_stale)
        )

    async def open(self) -> None:
        """Start it and list its tools. Whatever happens, `close` must follow."""
        ready = asyncio.Event()
        self._holding = asyncio.create_task(self._hold(ready))

        async def start() -> None:
            await ready.wait()
            capabilities = self._client.server_capabilities
            self.protocol = str(self._client.protocol_version)
            self.has_resources = capabilities.resources is not None
            listed = await _all(self._client.list_tools, "tools") if capabilities.tools else []
            found = {
                tool["name"]: PinnedTool(
                    name=tool["name"],
                    description=tool.get("description", ""),
                    input_schema=tool["inputSchema"],
                )
                for tool in listed
            }
            self.tools = list(found.values())

        await self._within(self._server.startup_timeout, "start", start)

    async def call(self, tool: str, arguments: Json) -> Json:
        return await self._ask(lambda: self._client.call_tool(tool, arguments))

    async def read(self, uri: str) -> Json:
        return await self._ask(lambda: self._client.read_resource(uri))

    async def resources(self) -> list[Json]:
        async def gather() -> list[Json]:
            found = await _all(self._client.list_resources, "resources")
            with suppress(MCPError):  # Templates are optional.
                found += await _all(self._client.list_resource_templates, "resourceTemplates")
            return found

        return self._redact(await self._within(self._server.timeout, "answer", gather))

    async def close(self) -> list[str]:
        """Returns what the last sweep of its sandbox found."""
        self._closing.set()
        if holding := self._holding:
            if self.protocol and not self._is_broken:
                await asyncio.wait([holding], timeout=_CLOSING_SECONDS)
            holding.cancel()
            await asyncio.wait([holding], timeout=_CLOSING_SECONDS)
            if holding.done() and not holding.cancelled():
                holding.exception()  # It has been reported, if it mattered.
        return await self.launch.shell.close() if self.launch else []

    async def _hold(self, ready: asyncio.Event) -> None:
        """The SDK's contexts must be left by the task that entered them, so they have their own."""
        if self.launch:
            line = await self.launch.shell.attach(BOOTSTRAP, self._keep_errors)
            carrier = transport.over_socket(line, self.launch.line, self._strayed)
        else:
            carrier = transport.over_http(self._server, self._note_status)
        identity = types.Implementation(name="synapse", version=__version__)
        screened = transport.screened(carrier, self._screen)
        client = Client(screened, cache=None, client_info=identity, validate_tool_results=False)
        async with client as self._client:
            ready.set()
            await self._closing.wait()

    async def _ask(self, request: Callable[[], Awaitable[Any]]) -> Json:
        return self._redact(_json(await self._within(self._server.timeout, "answer", request)))

    async def _within(self, seconds: float, verb: str, work: Callable[[], Awaitable[T]]) -> T:
        assert self._holding is not None
        working = asyncio.ensure_future(work())
        try:
            either: list[asyncio.Future[Any]] = [working, self._holding]
            done, _ = await asyncio.wait(either, timeout=seconds, return_when="FIRST_COMPLETED")
        finally:
            working.cancel()
        if not done:
            raise self._failure(f"did not {verb} in {seconds:g} s")
        if working in done and working.exception() is None:
            return working.result()
        error = (self._holding if self._holding in done else working).exception()
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        is_answer = isinstance(error, MCPError) and error.code != types.CONNECTION_CLOSED
        self._is_broken = not is_answer or bool(self._status)
        if self._is_broken:
            await asyncio.sleep(0.05)  # Its last words come by another pipe.
        raise self._failure(f"failed to {verb}: {one_line(self._redact(str(error)), 500)}")

    def _failure(self, what: str) -> ServerFailed:
        message = f"The MCP server {self._name!r} {what.rstrip('.')}"
        message += f" ({self._status})." if self._status else "."
        errors = without_colour(self._redact.in_bytes(self._errors).decode(errors="replace"))
        if errors.strip():
            message += f" It printed: {' '.join(errors.split())[-400:]}"
        if self.launch and self.launch.tie:
            hint = (
                f"It ran in the sandbox, since {one_line(self._redact(self.launch.tie))} lies in "
                "the workspace. There it sees only the workspace, PATH and the allowed hosts."
            )
            return ServerFailed(message, hint)
        return ServerFailed(message)

    def _screen(self, result: Any) -> None:
        """For one tool that it cannot read, the SDK would refuse the whole list."""
        if isinstance(result, dict) and isinstance(result.get("tools"), list):
            result["tools"] = [tool for tool in result["tools"] if self._is_usable(tool)]

    def _is_usable(self, tool: Any) -> bool:
        try:
            if len(text := json.dumps(tool)) > MAX_TOOL_BYTES:
                raise ValueError(f"it is over {MAX_TOOL_BYTES:,} bytes")
            schema = types.Tool.model_validate(strict_json.parse(text), by_name=False).input_schema
            if schema.setdefault("type", "object") != "object":
                raise ValueError("its input is not an object")
            Validator(schema)
        except ValueError as error:
            name = one_line(str(tool.get("name") if isinstance(tool, dict) else tool), 130)
            reason = one_line(str(error).partition(" [type=")[0])
            self._warn(f"The tool {name!r} of the MCP server {self._name!r} is skipped: {reason}.")
            return False
        tool["inputSchema"] = schema
        return True

    def _keep_errors(self, data: bytes) -> None:
        self._errors = (self._errors + data[-_KEPT_BYTES:])[-_KEPT_BYTES:]

    def _note_status(self, status: str) -> None:
        self._status = status

    def _strayed(self, what: str) -> None:
        if not self._has_strayed:
            self._warn(f"The MCP server {self._name!r} {one_line(self._redact(what))}")
        self._has_strayed = True


async def _all(list_page: Callable[..., Awaitable[Any]], key: str) -> list[Json]:
    found: list[Json] = []
    cursors: list[str | None] = [None]
    while max(len(found), len(cursors)) <= MAX_LISTED:
        page = await list_page(cursor=cursors[-1])
        found += _json(page)[key]
        if not page.next_cursor or page.next_cursor in cursors:
            return found
        cursors.append(page.next_cursor)
    raise ValueError(f"it lists over {MAX_LISTED:,} {key}")


def _json(model: Any) -> Json:
    return dict(model.model_dump(mode="json", by_alias=True, exclude_none=True))
