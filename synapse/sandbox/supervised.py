"""Our end of the conversation with `supervisor.py`, on the host or in Bubblewrap."""

import asyncio
import os
import socket
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from synapse.core.errors import Blocked
from synapse.core.text import one_line
from synapse.sandbox.shell import Sink
from synapse.workspace.files import real
from synapse.workspace.processes import kill

if TYPE_CHECKING:
    from synapse.network.proxy import Proxy

INTERPRETER = real(sys.executable)
SUPERVISOR = Path(__file__).with_name("supervisor.py")

Launch = Callable[[socket.socket], Awaitable[asyncio.subprocess.Process]]
"""Starts the supervisor, with the socket as its standard input and a pipe as its stderr."""

_PIPE_CAPACITY = 2**20
_GRACE_SECONDS = 5


class Supervised:
    def __init__(self, process: asyncio.subprocess.Process, control: socket.socket) -> None:
        self._process = process
        self._control = control
        self._pipes: list[_Pipe] = []
        self._channels: list[socket.socket] = []
        self._doors: list[asyncio.Task[None]] = []

    @classmethod
    async def start(cls, launch: Launch, proxy: "Proxy | None" = None) -> "Supervised":
        control, theirs = socket.socketpair()
        control.setblocking(False)
        with theirs:
            self = cls(await launch(theirs), control)
        try:
            if not await asyncio.get_running_loop().sock_recv(control, 1):
                complaint = (await self._process.communicate())[1].decode(errors="replace")
                raise Blocked("no_sandbox", f"The shell did not start: {one_line(complaint, 400)}")
            if proxy:
                control.settimeout(_GRACE_SECONDS)
                listeners = socket.recv_fds(control, 1, len(proxy.forwards))[1]
                control.setblocking(False)
                # They were made in the sandbox's own network, so no forwarder has to run there.
                self._doors = [
                    asyncio.create_task(proxy.accept(socket.socket(fileno=listener), forward))
                    for listener, forward in zip(listeners, proxy.forwards, strict=True)
                ]
        except BaseException:
            await self.close()
            raise
        return self

    async def execute(
        self, command: str, sink: Sink, timeout: float | None, *, last: bool
    ) -> int | None:
        loop, pipe = asyncio.get_running_loop(), _Pipe(sink)
        self._pipes = [pipe, *(other for other in self._pipes if not other.closed)]
        channel, theirs = socket.socketpair()
        try:
            with theirs:
                socket.send_fds(self._control, [b"+"], [theirs.fileno(), pipe.write_end])
            channel.setblocking(False)
            async with asyncio.timeout(timeout):
                await loop.sock_sendall(channel, os.fsencode(command) + b"\0")
                if code := await loop.sock_recv(channel, 1):
                    return code[0]
            raise ConnectionResetError
        except TimeoutError:
            await _hang_up(channel)
            return None
        except asyncio.CancelledError:
            await _hang_up(channel)
            raise
        finally:
            channel.close()
            pipe.detach()

    async def attach(self, command: str, errors: Sink) -> socket.socket:
        (channel, their_channel), (ours, theirs) = socket.socketpair(), socket.socketpair()
        self._channels.append(channel)
        self._pipes.append(pipe := _Pipe(errors))
        with their_channel, theirs:
            descriptors = [their_channel.fileno(), pipe.write_end, theirs.fileno()]
            socket.send_fds(self._control, [b"+"], descriptors)
        os.close(pipe.write_end)
        channel.sendall(os.fsencode(command) + b"\0")
        return ours

    async def pause(self) -> None:
        with suppress(ConnectionError):
            await asyncio.get_running_loop().sock_sendall(self._control, b"-")
            await asyncio.get_running_loop().sock_recv(self._control, 1)

    async def close(self) -> None:
        self._control.close()
        for door in self._doors:
            door.cancel()
        try:
            async with asyncio.timeout(_GRACE_SECONDS):
                await self._process.wait()
        except TimeoutError:
            kill(self._process)
            await self._process.wait()
        for pipe in self._pipes:
            pipe.close()
        for channel in self._channels:
            channel.close()


async def _hang_up(channel: socket.socket) -> None:
    """Kill the channel's command, and wait until it is gone."""
    with suppress(OSError):
        channel.shutdown(socket.SHUT_WR)
        async with asyncio.timeout(_GRACE_SECONDS):
            await asyncio.get_running_loop().sock_recv(channel, 1)


class _Pipe:
    """A command's output, which a background process may hold open long after the command."""

    def __init__(self, sink: Sink) -> None:
        self.closed = False
        self._sink: Sink | None = sink
        self._failure: OSError | None = None
        self._read_end, self.write_end = os.pipe()
        os.set_blocking(self._read_end, False)
        if sys.platform == "linux":  # Lets another user reopen it, as `> /dev/stderr` does.
            os.fchmod(self.write_end, 0o666)
        asyncio.get_running_loop().add_reader(self._read_end, self._read)

    def detach(self) -> None:
        """Take what has been written. Later output is read and dropped, so no writer blocks."""
        os.close(self.write_end)
        if not self.closed:
            self._read()
        self._sink = None
        if self._failure:
            raise self._failure

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            asyncio.get_running_loop().remove_reader(self._read_end)
            os.close(self._read_end)

    def _read(self) -> None:
        try:
            data = os.read(self._read_end, _PIPE_CAPACITY)
            if not data:
                self.close()
            elif self._sink:
                self._sink(data)
        except BlockingIOError:
            pass
        except OSError as error:  # The disk is full.
            self._failure, self._sink = error, None
