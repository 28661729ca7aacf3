"""The gateway's door: `GET /health`, and `/rpc` for clients that have the token."""

import asyncio
import hmac
import secrets
import socket
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocket, WebSocketDisconnect

from synapse import __version__
from synapse.config.process_env import ProcessEnv
from synapse.core.errors import InvalidError
from synapse.serve.gateway import Gateway
from synapse.serve.rpc import Peer
from synapse.store.files import locked, opened_folder, replace_file

TOKEN_VARIABLE = "SYNAPSE_SERVE_TOKEN"
MAX_MESSAGE_BYTES = 32 * 2**20

_SHORTEST_TOKEN = 16
_PROTOCOL = "synapse"


def token(env: ProcessEnv) -> tuple[str, Path | None]:
    """The variable's, or else one that is made once and kept, with its file."""
    value, path = env.variable(TOKEN_VARIABLE), None
    if value is None:
        path = env.data_dir / "gateway" / "token"
        with opened_folder(path.parent) as folder, locked(folder):
            if not path.exists():
                replace_file(folder, path.name, secrets.token_urlsafe(32).encode(), mode=0o600)
        value = path.read_text("utf-8-sig").strip()
    if len(value) < _SHORTEST_TOKEN:
        source = path or f"${TOKEN_VARIABLE}"
        raise InvalidError("config", f"{source} must have {_SHORTEST_TOKEN} characters or more.")
    return value, path


def listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port), backlog=1024)
    except OSError as error:
        message = f"Cannot listen on port {port}: {error.strerror}."
        raise InvalidError("port", message, hint="Give another --port.") from None


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # They are the command line's.


class GatewayApp:
    def __init__(self, gateway: Gateway, token: str, origins: Sequence[str]) -> None:
        self._gateway = gateway
        self._token = token.encode()
        self._origins = [origin.rstrip("/").lower() for origin in origins]

    async def serve(self, listener: socket.socket, until: Callable[[], Awaitable[object]]) -> None:
        app = Starlette(routes=[Route("/health", self._health), WebSocketRoute("/rpc", self._rpc)])
        server = _Server(
            uvicorn.Config(
                app,
                ws="websockets-sansio",
                ws_max_size=MAX_MESSAGE_BYTES,
                ws_per_message_deflate=False,
                lifespan="off",
                log_config=None,
                log_level="critical",
                timeout_graceful_shutdown=2,
            )
        )
        serving = asyncio.create_task(server.serve([listener]))
        failure = asyncio.create_task(self._gateway.failure.get())
        self._gateway.start()
        ends = [serving, failure, asyncio.ensure_future(until())]
        await asyncio.wait(ends, return_when="FIRST_COMPLETED")
        server.should_exit = True
        await asyncio.gather(self._gateway.close(), serving)
        if failure.done():
            raise failure.result()

    async def _health(self, request: Request) -> JSONResponse:
        return JSONResponse({"status": "ok", "version": __version__})

    async def _rpc(self, client: WebSocket) -> None:
        offered = client.scope.get("subprotocols", [])
        if not self._may_enter(client, offered):
            return await client.close()
        await client.accept(_PROTOCOL if _PROTOCOL in offered else None)
        peer = Peer(self._gateway, client.send_text)
        try:
            with suppress(WebSocketDisconnect):
                while (message := await client.receive())["type"] == "websocket.receive":
                    data = message.get("bytes") or b""
                    await peer.receive(message.get("text") or data.decode(errors="replace"))
                    await asyncio.sleep(0)  # A flood of requests must not starve the runs.
        finally:
            await peer.close()

    def _may_enter(self, client: WebSocket, protocols: Sequence[str]) -> bool:
        """A browser always names the page's origin, and can send a token only as a subprotocol."""
        origin = client.headers.get("origin")
        scheme, _, value = client.headers.get("authorization", "").partition(" ")
        given = [value] if scheme.lower() == "bearer" else []
        given += [each.removeprefix("bearer.") for each in protocols if each.startswith("bearer.")]
        has_token = any(hmac.compare_digest(each.encode(), self._token) for each in given[:1])
        return has_token and (origin is None or origin.lower() in self._origins)
