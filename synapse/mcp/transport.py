"""Carries the SDK's messages: to a program that a supervisor started, or over HTTP."""

import asyncio
import os
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage

from mcp import types
from synapse import __version__
from synapse.config.settings import McpServer

MAX_MESSAGE_BYTES = 32 * 2**20

Streams = tuple[Any, Any]
Report = Callable[[str], None]

_GOODBYE_SECONDS = 1


@asynccontextmanager
async def over_socket(line: socket.socket, first: str, report: Report) -> AsyncIterator[Streams]:
    """`first` goes ahead of the messages. `report` is told of what is not one."""
    reader, writer = await asyncio.open_unix_connection(sock=line, limit=MAX_MESSAGE_BYTES)
    writer.write(os.fsencode(first) + b"\n")

    async def send(outgoing: Any) -> None:
        async for each in outgoing:
            text = each.message.model_dump_json(by_alias=True, exclude_unset=True)
            with suppress(OSError):
                writer.write(text.encode() + b"\n")
                await writer.drain()

    write, outgoing = anyio.create_memory_object_stream[SessionMessage]()
    sending = asyncio.create_task(send(outgoing))
    try:
        async with _relayed(_messages(reader, report), lambda _: None) as read:
            yield read, write
    finally:
        sending.cancel()
        # A server ends when its input does, and may have something to save first.
        with suppress(OSError, RuntimeError, TimeoutError):
            writer.write_eof()
            async with asyncio.timeout(_GOODBYE_SECONDS):
                while await reader.read(2**16):
                    await asyncio.sleep(0)
        writer.transport.abort()


async def _messages(reader: asyncio.StreamReader, report: Report) -> AsyncIterator[SessionMessage]:
    try:
        while line := await reader.readline():
            try:
                message = types.jsonrpc_message_adapter.validate_json(line, by_name=False)
            except ValueError:
                if text := line[:4000].decode(errors="replace").strip():
                    report(f"printed what is not MCP: {text}")
                await asyncio.sleep(0)  # A flood must not starve the timeouts.
            else:
                yield SessionMessage(message)
    except ValueError:
        report("sent a message of over 32 MiB.")
    except OSError:
        return


@asynccontextmanager
async def over_http(server: McpServer, note: Report) -> AsyncIterator[Streams]:
    """No redirect is followed, so the headers stay with their URL. `note` gets each refusal."""

    async def inspect(response: httpx2.Response) -> None:
        if response.request.method == "POST":
            note(f"HTTP {response.status_code}" if response.status_code >= 300 else "")
        if response.is_redirect:
            raise httpx2.ConnectError("it redirects; give the final URL")

    async with (
        httpx2.AsyncClient(
            headers={"user-agent": f"synapse/{__version__}", **server.headers},
            timeout=httpx2.Timeout(None, connect=10),
            event_hooks={"response": [inspect]},
        ) as client,
        streamable_http_client(
            server.url or "", http_client=client, max_sse_event_size=MAX_MESSAGE_BYTES
        ) as streams,
    ):
        yield streams


@asynccontextmanager
async def screened(transport: Any, screen: Callable[[Any], None]) -> AsyncIterator[Streams]:
    """`screen` may change each result before the SDK reads it."""
    async with transport as (read, write), _relayed(read, screen) as relayed:
        yield relayed, write


@asynccontextmanager
async def _relayed(source: Any, screen: Callable[[Any], None]) -> AsyncIterator[Any]:
    send, receive = anyio.create_memory_object_stream[SessionMessage | Exception]()

    async def relay() -> None:
        with send, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            async for each in source:
                screen(getattr(getattr(each, "message", None), "result", None))
                await send.send(each)

    relaying = asyncio.create_task(relay())
    try:
        yield receive
    finally:
        relaying.cancel()
        await asyncio.wait([relaying])
