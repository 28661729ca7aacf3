"""The host's end of the sandbox's network: an HTTP proxy, and plain forwards to loopback ports."""

import asyncio
import socket
from contextlib import ExitStack, suppress

import h11

from synapse.core.errors import SynapseError
from synapse.core.frozen import Frozen
from synapse.network.egress import EgressFilter, Refused, Route
from synapse.policy.network import Url, address_text, is_local

Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]

PROXY_PORT = 31288
UNREACHABLE = "Cannot connect"
_MAX_CONNECTIONS = 128
_MAX_REFUSALS = 20
_SECONDS = 30
_CHUNK = 2**16
_HOP_BY_HOP = (b"host", b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization")


class ForwardedPort(Frozen):
    """A port that is listened on inside the sandbox."""

    address: str
    port: int
    host: str | None = None
    """What a forward leads to on the host. None for the proxy."""


class Proxy:
    """It listens on nothing itself: a backend hands it the connections made to its doors."""

    def __init__(self, egress: EgressFilter, via: str = "sandbox") -> None:
        self._via = via
        forwards = {
            (address, rule.port): ForwardedPort(address, rule.port, rule.host)
            for rule in egress.rules
            # The sandbox has no privilege with which to listen on a low port.
            if rule.port and rule.port >= 1024 and rule.port != PROXY_PORT and is_local(rule.host)
            if (address := "127.0.0.1" if rule.host == "localhost" else rule.host)
        }
        self.forwards = [ForwardedPort("127.0.0.1", PROXY_PORT), *forwards.values()]
        self._egress = egress
        self._tasks: set[asyncio.Task[None]] = set()
        self._refusals: dict[str, None] = {}
        self._failure: SynapseError | None = None

    def serve(self, forward: ForwardedPort, connection: socket.socket) -> None:
        if len(self._tasks) >= _MAX_CONNECTIONS:
            return connection.close()
        task = asyncio.create_task(self._serve(forward, connection))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return None

    async def accept(self, listener: socket.socket, forward: ForwardedPort) -> None:
        with listener, suppress(OSError):
            listener.setblocking(False)
            while True:
                self.serve(forward, (await asyncio.get_running_loop().sock_accept(listener))[0])
                await asyncio.sleep(0)  # A flood of connections must not starve the run.

    def take_refusals(self) -> list[str]:
        """Those since the last call. A connection that could not be audited ends the run here."""
        if self._failure:
            raise self._failure
        refusals, self._refusals = list(self._refusals), {}
        return refusals

    async def aclose(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _serve(self, forward: ForwardedPort, connection: socket.socket) -> None:
        with suppress(OSError, Refused, h11.ProtocolError), ExitStack() as opened:
            client = await asyncio.open_connection(sock=connection)
            opened.callback(client[1].close)
            try:
                if forward.host is None:
                    await self._answer(client, opened)
                else:
                    route = await self._route(forward.host, forward.port, secure=False)
                    await _splice(client, await _connect(route, forward.port, opened))
            except SynapseError as error:
                self._failure = error

    async def _answer(self, client: Stream, opened: ExitStack) -> None:
        """Serve one request. Another on the same connection could name another host."""
        parser = h11.Connection(h11.SERVER)
        try:
            async with asyncio.timeout(_SECONDS):
                request = await _next_event(parser, client[0])
                if not isinstance(request, h11.Request):
                    return None
                host, port, path = _target(request)
                route = await self._route(host, port, secure=path is None)
                server = await _connect(route, port, opened)
                if path is None and route.upstream:
                    await _ask_for_tunnel(server, address_text(host, port), route)
        except Refused as refusal:
            return _reply(client, 403, f"Refused: {refusal}")
        except (ValueError, h11.ProtocolError):
            return _reply(client, 400, "This proxy takes CONNECT and http:// requests")
        except OSError as error:
            return _reply(client, 502, f"{UNREACHABLE}: {str(error) or 'timed out'}")
        if path is None:
            client[1].write(b"HTTP/1.1 200 Connected\r\n\r\n")
            server[1].write(parser.trailing_data[0])
            return await _splice(client, server)
        head = _rewritten(request, address_text(host, None if port == 80 else port), path, route)
        sending = asyncio.create_task(_send_request(head, parser, client, server))
        opened.callback(sending.cancel)
        return await _copy(server[0], client[1])

    async def _route(self, host: str, port: int, *, secure: bool) -> Route:
        try:
            return await self._egress.route(host, port, secure=secure, via=self._via)
        except Refused as refusal:
            if len(self._refusals) < _MAX_REFUSALS:
                self._refusals[str(refusal)] = None
            raise


def _target(request: h11.Request) -> tuple[str, int, str | None]:
    """The host, the port and, unless a tunnel is asked for, the path."""
    is_tunnel, target = request.method == b"CONNECT", request.target.decode("ascii")
    url = Url.parse(f"https://{target}" if is_tunnel else target)
    if not is_tunnel and url.scheme != "http":
        raise ValueError(target)
    return url.host, url.port, None if is_tunnel else url.path


def _rewritten(request: h11.Request, authority: str, path: str, route: Route) -> h11.Request:
    """With the Host that was decided on, since one address can serve many."""
    kept = [pair for pair in request.headers.raw_items() if pair[0].lower() not in _HOP_BY_HOP]
    headers = [("Host", authority), *kept, *route.upstream_headers, ("Connection", "close")]
    target = f"http://{authority}{path}" if route.upstream else path
    return h11.Request(method=request.method, target=target, headers=headers)  # type: ignore[arg-type]


async def _connect(route: Route, port: int, opened: ExitStack) -> Stream:
    places, is_secure = [(address, port) for address in route.addresses], False
    if upstream := route.upstream:
        is_secure = upstream.scheme == "https"
        places = [(upstream.hostname or "", upstream.port or (443 if is_secure else 80))]
    failure = OSError("it has no address")
    for address, number in places:
        try:
            async with asyncio.timeout(_SECONDS / min(3, len(places))):
                server = await asyncio.open_connection(address, number, ssl=is_secure or None)
        except OSError as error:
            failure = error
        else:
            opened.callback(server[1].close)
            return server
    raise failure


async def _ask_for_tunnel(upstream: Stream, authority: str, route: Route) -> None:
    headers = [("Host", authority), *route.upstream_headers]
    request = h11.Request(method="CONNECT", target=authority, headers=headers)
    upstream[1].write(h11.Connection(h11.CLIENT).send(request))
    try:
        status = (await upstream[0].readuntil(b"\r\n\r\n")).partition(b" ")[2][:3]
    except (EOFError, asyncio.LimitOverrunError):
        status = b""
    if not status.startswith(b"2"):
        raise OSError(f"the job's proxy answered {int(status) if status.isdigit() else 'nothing'}")


async def _send_request(
    head: h11.Request, parser: h11.Connection, client: Stream, server: Stream
) -> None:
    sender, event = h11.Connection(h11.CLIENT), head
    try:
        server[1].write(sender.send(event))
        while isinstance(part := await _next_event(parser, client[0]), h11.Data):
            server[1].write(sender.send(part))
            await server[1].drain()
        server[1].write(sender.send(h11.EndOfMessage()))
    except (OSError, h11.ProtocolError):
        server[1].close()


async def _next_event(parser: h11.Connection, reader: asyncio.StreamReader) -> object:
    while (event := parser.next_event()) is h11.NEED_DATA:
        parser.receive_data(await reader.read(_CHUNK))
    return event


def _reply(client: Stream, status: int, text: str) -> None:
    """The text is the reason phrase too, which is all that most clients show of a failed tunnel."""
    line = text.encode("ascii", "replace")
    head = b"HTTP/1.1 %d %s\r\nContent-Length: %d\r\nConnection: close\r\n\r\n"
    client[1].write(head % (status, line, len(line) + 1) + line + b"\n")


async def _splice(client: Stream, server: Stream) -> None:
    await asyncio.gather(_copy(client[0], server[1]), _copy(server[0], client[1]))


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while data := await reader.read(_CHUNK):
            writer.write(data)
            await writer.drain()
        if writer.can_write_eof():
            return writer.write_eof()
    except OSError:
        pass
    return writer.close()
