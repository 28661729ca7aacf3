"""A server on the official SDK: stdio, or with a listening socket's descriptor, HTTP."""

import socket
import sys

import uvicorn
from mcp.server import MCPServer

server = MCPServer("sums")


@server.tool()
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.resource("notes://motto")
def motto() -> str:
    return "少即是多"


async def guarded(scope, receive, send):
    if scope["type"] == "http" and (b"authorization", sys.argv[2].encode()) not in scope["headers"]:
        await send({"type": "http.response.start", "status": 401})
        return await send({"type": "http.response.body"})
    return await app(scope, receive, send)


if sys.argv[1:]:
    app = server.streamable_http_app()
    uvicorn.Server(uvicorn.Config(guarded)).run([socket.socket(fileno=int(sys.argv[1]))])
else:
    server.run("stdio")
