"""A place to run commands, which lasts until it is closed. Backends differ only in the launch."""

import asyncio
import os
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from synapse.core.errors import Blocked, ToolError
from synapse.core.text import one_line, without_colour
from synapse.store.outputs import Capture, Outputs
from synapse.workspace.files import real
from synapse.workspace.processes import kill

INTERPRETER = real(sys.executable)
SUPERVISOR = Path(__file__).with_name("supervisor.py")
TIMED_OUT = 124
"""The exit code of a command that ran out of time, as with timeout(1)."""

_PIPE_CAPACITY = 2**20


class Backend(Protocol):
    async def launch(self, control: socket.socket) -> asyncio.subprocess.Process:
        """Start the supervisor, with `control` as its standard input and a pipe as its stderr."""

    async def sweep(self, *, deep: bool) -> list[str]:
        """Undo what commands did that mounts cannot prevent. A deep sweep walks the whole tree."""


@dataclass(frozen=True)
class Finished:
    exit_code: int
    output: str
    """Standard output and error as they were interleaved, bounded and without colour."""
    timed_out: bool
    refusals: list[str]


class Shell:
    """Starts at its first command, so a run that never needs it pays nothing."""

    def __init__(self, backend: Backend | None, outputs: Outputs) -> None:
        self._backend = backend
        self._outputs = outputs
        self._supervisor: tuple[asyncio.subprocess.Process, socket.socket] | None = None
        self._pipes: list[_Pipe] = []

    async def run(self, command: str, timeout: float) -> Finished:
        assert self._backend, "policy lets no command through in a run without a backend"
        control = await self._control(self._backend)
        capture = Capture(self._outputs, "output")
        pipe = _Pipe(capture.write)
        self._pipes = [pipe, *(other for other in self._pipes if not other.closed)]
        try:
            code, timed_out = await _execute(control, command, pipe.write_end, timeout)
        except ConnectionError:
            await self.close()
            raise ToolError("The shell died. The next command starts a new one.") from None
        finally:
            pipe.detach()
            output = capture.close()
        refusals = await self._backend.sweep(deep=False)
        return Finished(code, without_colour(output), timed_out, refusals)

    async def pause(self) -> None:
        """In a sandbox, stop the background processes until the next command."""
        if self._supervisor:
            with suppress(ConnectionError):
                await asyncio.get_running_loop().sock_sendall(self._supervisor[1], b"-")
                await asyncio.get_running_loop().sock_recv(self._supervisor[1], 1)

    async def close(self) -> list[str]:
        """End every process that was started here. Returns what the last sweep undid."""
        if self._supervisor is None or self._backend is None:
            return []
        process, control = self._supervisor
        control.close()
        try:
            async with asyncio.timeout(5):
                await process.wait()
        except TimeoutError:
            kill(process)
            await process.wait()
        self._supervisor = None
        for pipe in self._pipes:
            pipe.close()
        return await self._backend.sweep(deep=True)

    async def _control(self, backend: Backend) -> socket.socket:
        if self._supervisor is None:
            control, theirs = socket.socketpair()
            control.setblocking(False)
            with theirs:
                process = await backend.launch(theirs)
            self._supervisor = process, control
            if not await asyncio.get_running_loop().sock_recv(control, 1):
                complaint = (await process.communicate())[1].decode(errors="replace")
                raise Blocked("no_sandbox", f"The shell did not start: {one_line(complaint, 400)}")
        return self._supervisor[1]


async def _execute(
    control: socket.socket, command: str, output: int, timeout: float
) -> tuple[int, bool]:
    """Hand a command to the supervisor. Closing the channel, as a cancel does, kills it."""
    loop = asyncio.get_running_loop()
    channel, theirs = socket.socketpair()
    with channel:
        with theirs:
            socket.send_fds(control, [b"+"], [theirs.fileno(), output])
        channel.setblocking(False)
        try:
            async with asyncio.timeout(timeout):
                await loop.sock_sendall(channel, os.fsencode(command) + b"\0")
                code = await loop.sock_recv(channel, 1)
        except TimeoutError:
            channel.shutdown(socket.SHUT_WR)
            with suppress(TimeoutError):
                async with asyncio.timeout(5):
                    await loop.sock_recv(channel, 1)
            return TIMED_OUT, True
    if not code:
        raise ConnectionResetError
    return code[0], False


class _Pipe:
    """A command's output, which a background process may hold open long after the command."""

    def __init__(self, sink: Callable[[bytes], None]) -> None:
        self.closed = False
        self._sink: Callable[[bytes], None] | None = sink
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
