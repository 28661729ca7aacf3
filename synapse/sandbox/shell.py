"""A place to run commands, which lasts until it is closed, whichever backend provides it."""

import asyncio
import socket
from collections.abc import Callable
from typing import Protocol

from synapse.core.errors import ToolError
from synapse.core.frozen import Frozen
from synapse.core.text import without_colour
from synapse.store.outputs import Capture, Outputs

Sink = Callable[[bytes], None]

TIMED_OUT = 124
"""The exit code of a command that ran out of time, as with timeout(1)."""


class Runner(Protocol):
    """One living sandbox, or its stand-in on the host."""

    async def execute(
        self, command: str, sink: Sink, timeout: float | None, *, last: bool
    ) -> int | None:
        """The exit code, or None if it was killed for time. ConnectionError if the runner died.

        `last` says that no command follows, so that background jobs need not be kept.
        A cancel kills the command.
        """

    async def attach(self, command: str, errors: Sink) -> socket.socket:
        """Start a program to talk to: the socket is its standard input and output."""

    async def pause(self) -> None:
        """In a sandbox, stop the background processes until the next command."""

    async def close(self) -> None:
        """End every process that was started here."""


class Backend(Protocol):
    async def start(self) -> Runner: ...

    def version(self) -> int:
        """It goes up when running sandboxes have lost a mount, and must be started anew."""

    async def sweep(self, *, deep: bool) -> list[str]:
        """What the boundary has stopped or undone. A deep sweep walks the whole workspace."""


class Sandbox(Backend, Protocol):
    async def start(self, *, writable: bool = True) -> Runner: ...


class ReadOnly(Frozen):
    """The same sandboxes, with only their scratch folders left writable."""

    sandbox: Sandbox
    refusals: Callable[[], list[str]]

    async def start(self) -> Runner:
        return await self.sandbox.start(writable=False)

    def version(self) -> int:
        return self.sandbox.version()

    async def sweep(self, *, deep: bool) -> list[str]:
        return self.refusals()  # What has appeared in the workspace is not its doing.


class Finished(Frozen):
    exit_code: int
    output: str
    """Standard output and error as they were interleaved, bounded and without colour."""
    timed_out: bool
    refusals: list[str]


class Shell:
    """Starts at its first command, so a run that never needs it pays nothing.

    Any number of commands can run in it at once.
    """

    def __init__(self, backend: Backend | None, outputs: Outputs) -> None:
        self._backend = backend
        self._outputs = outputs
        self._runner: Runner | None = None
        self._version = 0
        self._is_paused = False
        self._changing = asyncio.Lock()

    @property
    def is_running(self) -> bool:
        return self._runner is not None

    @property
    def is_stale(self) -> bool:
        return bool(self._runner and self._backend and self._backend.version() != self._version)

    async def run(
        self,
        command: str,
        timeout: float | None,
        echo: Sink | None = None,
        *,
        last: bool = False,
        outputs: Outputs | None = None,
    ) -> Finished:
        """`echo` takes the output instead, as it comes, with secrets redacted."""
        undone = await self.close(self._runner) if self.is_stale else []
        runner, self._is_paused = await self._start(), False
        capture = Capture(outputs or self._outputs, "output", echo=echo, journal=True)
        try:
            code = await runner.execute(command, capture.write, timeout, last=last)
        except ConnectionError:
            capture.close()
            await self.close(runner)
            raise ToolError("The shell died. The next command starts a new one.") from None
        except BaseException:
            capture.abandon()
            raise
        output = without_colour(capture.close())
        refusals = undone + await self.sweep()
        return Finished(TIMED_OUT if code is None else code, output, code is None, refusals)

    async def attach(self, command: str, errors: Sink) -> socket.socket:
        return await (await self._start()).attach(command, errors)

    async def sweep(self) -> list[str]:
        return await self._backend.sweep(deep=False) if self._backend else []

    async def _start(self) -> Runner:
        if self._backend is None:
            raise ToolError("This run has no shell. Work without it, or call give_up.")
        async with self._changing:
            if self._runner is None:
                self._version = self._backend.version()
                self._runner = await self._backend.start()
            return self._runner

    async def pause(self) -> None:
        async with self._changing:
            if self._runner:
                await self._runner.pause()
                self._is_paused = True

    async def resume(self) -> None:
        if self._is_paused and self._runner:
            await self.run(":", None, lambda _: None)

    async def close(self, only: Runner | None = None) -> list[str]:
        """End every process that was started here. Returns what the last sweep found."""
        async with self._changing:
            if self._runner is None or self._backend is None or only not in (None, self._runner):
                return []
            await self._runner.close()
            refusals = await self._backend.sweep(deep=True)
            self._runner = None
            return refusals
