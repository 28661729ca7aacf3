"""Starts Chromium in a shell, sandboxed or not, and connects Playwright to it from the host.

Chromium speaks its protocol on the shell's socket. Playwright connects only to a WebSocket, so one
is opened for it on loopback, under a secret path, and takes a single client.
"""

import asyncio
import secrets
import shlex
import socket
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, suppress

from playwright.async_api import Browser, Error, async_playwright
from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed

from synapse.core.errors import InvalidError, SynapseError
from synapse.core.text import one_line
from synapse.sandbox.shell import Shell

PROGRAMS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")

_START_SECONDS = 60
_CLOSE_SECONDS = 3
_LONGEST_MESSAGE = 128 * 2**20
_NOT_FOUND = "synapse: no browser"
_FLAGS = (
    *("--headless", "--remote-debugging-pipe", "--no-first-run", "--no-default-browser-check"),
    *("--disable-gpu", "--disable-dev-shm-usage", "--mute-audio", "--no-startup-window"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *("--disable-default-apps", "--disable-extensions", "--disable-breakpad", "--no-pings"),
    *("--disable-domain-reliability", "--password-store=basic", "--use-mock-keychain"),
    "--disable-features=AutofillServerCommunication,OptimizationHints,MediaRouter,Translate,"
    "HttpsUpgrades,NetworkTimeServiceQuerying,PreconnectToSearch,BackForwardCache,"
    "AimEnabled,AimServerEligibilityEnabled,AimServerRequestOnStartupEnabled",
    # Whatever is not sent through the tab's own proxy has nowhere to go.
    *("--disable-quic", "--webrtc-ip-handling-policy=disable_non_proxied_udp"),
    "--proxy-server=http://nowhere.invalid",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE *.localhost, "
    "EXCLUDE 127.0.0.1, EXCLUDE ::1",
)
_SCRIPT = """for name in {programs}; do program=$(command -v "$name") && break; done
[ -n "$program" ] || {{ echo "{not_found}" >&2; exit 127; }}
HOME=$(mktemp -d {scratch}/browser-XXXXXX) || exit
export HOME; unset XDG_CONFIG_HOME XDG_CACHE_HOME
"$program" --user-data-dir="$HOME/profile" {flags} 3<&0 4>&1 </dev/null >&2
rm -rf "$HOME"
"""


def no_browser(where: str) -> InvalidError:
    hint = "On Debian: sudo apt-get install chromium. Or name one in SYNAPSE_BROWSER."
    return InvalidError("no_browser", f"There is no Chromium or Chrome {where}.", hint=hint)


async def launch(
    shell: Shell, programs: Sequence[str], scratch: str, stack: AsyncExitStack, *, own_sandbox: bool
) -> Browser:
    """With a fresh profile under `scratch`. It ends with the stack, or when its socket closes."""
    complaints = bytearray()

    def keep(data: bytes) -> None:
        complaints[:] = (complaints + data)[-2000:]

    flags = shlex.join([*_FLAGS, *([] if own_sandbox else ["--no-sandbox"])])
    places = {"programs": shlex.join(programs), "scratch": shlex.quote(scratch)}
    line = await shell.attach(_SCRIPT.format(**places, flags=flags, not_found=_NOT_FOUND), keep)
    try:
        return await connect(await _bridge(line, stack), stack)
    except SynapseError:
        await asyncio.sleep(0.1)  # Its last words come by another pipe.
        if _NOT_FOUND in (said := complaints.decode(errors="replace")):
            raise no_browser("in the sandbox") from None
        raise SynapseError(
            "browser", f"The browser did not start: {one_line(said[-400:], 400)}"
        ) from None


async def connect(url: str, stack: AsyncExitStack) -> Browser:
    try:
        playwright = await async_playwright().start()
    except Exception as error:  # It raises no class of its own, and prints the cause itself.
        hint = "Its Node needs libatomic. On Debian: sudo apt-get install libatomic1"
        raise SynapseError("browser", f"Playwright did not start: {error}", hint=hint) from None
    stack.push_async_callback(closing, playwright.stop)
    try:
        return await playwright.chromium.connect_over_cdp(url, timeout=_START_SECONDS * 1000)
    except Error as error:
        raise SynapseError("browser", f"Cannot connect to the browser: {cause(error)}") from None


async def closing(close: Callable[[], Awaitable[object]]) -> None:
    """A browser that is stuck or gone must not keep a run from ending."""
    with suppress(Exception):
        await asyncio.wait_for(close(), _CLOSE_SECONDS)


def cause(error: Error) -> str:
    return one_line(error.message.partition("\nCall log")[0].partition(": ")[2] or error.message)


async def _greet(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Playwright would wait out its whole timeout for a browser that has already died."""
    try:
        writer.write(b'{"id": 0, "method": "Browser.getVersion"}\0')
        await asyncio.wait_for(reader.readuntil(b"\0"), _START_SECONDS)
    except (EOFError, OSError):
        writer.close()
        raise SynapseError("browser", "The browser gave no answer.") from None


async def _bridge(line: socket.socket, stack: AsyncExitStack) -> str:
    reader, writer = await asyncio.open_connection(sock=line, limit=_LONGEST_MESSAGE)
    await _greet(reader, writer)
    paths = [f"/{secrets.token_urlsafe(24)}"]

    async def to_playwright(client: ServerConnection) -> None:
        with suppress(EOFError, OSError, ConnectionClosed, asyncio.LimitOverrunError):
            while True:
                await client.send((await reader.readuntil(b"\0"))[:-1], text=True)
        await client.close()

    async def carry(client: ServerConnection) -> None:
        if client.request and client.request.path in paths:
            paths.clear()
            answering = asyncio.create_task(to_playwright(client))
            with suppress(ConnectionClosed):
                while True:
                    writer.write(await client.recv(decode=False) + b"\0")
            answering.cancel()

    async def end() -> None:
        """It quits when its input ends, and its shell then removes the profile."""
        server.close()
        try:
            await server.wait_closed()
            writer.write_eof()
            await reader.read()
        finally:
            writer.close()

    options = {"max_size": None, "compression": None, "ping_interval": None, "close_timeout": 1}
    server = await serve(carry, "127.0.0.1", 0, origins=[None], **options)  # type: ignore[arg-type]
    stack.push_async_callback(closing, end)
    return f"ws://127.0.0.1:{next(iter(server.sockets)).getsockname()[1]}{paths[0]}"
