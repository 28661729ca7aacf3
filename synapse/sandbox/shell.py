"""A place to run commands, which lasts until it is closed, whichever backend provides it."""

import socket
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from synapse.core.errors import ToolError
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
        self._runner: Runner | None = None
        self._version = 0

    @property
    def is_running(self) -> bool:
        return self._runner is not None

    @property
    def is_stale(self) -> bool:
        return bool(self._runner and self._backend and self._backend.version() != self._version)

    async def run(
        self, command: str, timeout: float | None, echo: Sink | None = None, *, last: bool = False
    ) -> Finished:
        """`echo` takes the output instead, as it comes, with secrets redacted."""
        undone = await self.close() if self.is_stale else []
        runner = await self._start()
        capture = Capture(self._outputs, "output", echo=echo, journal=True)
        try:
            code = await runner.execute(command, capture.write, timeout, last=last)
        except ConnectionError:
            capture.close()
            await self.close()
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
        if self._runner is None:
            self._version = self._backend.version()
            self._runner = await self._backend.start()
        return self._runner

    async def pause(self) -> None:
        if self._runner:
            await self._runner.pause()

    async def close(self) -> list[str]:
        """End every process that was started here. Returns what the last sweep found."""
        if self._runner is None or self._backend is None:
            return []
        await self._runner.close()
        refusals = await self._backend.sweep(deep=True)
        self._runner = None
        return refusals
