"""Lets a run clean up after any error or signal."""

import asyncio
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager

from synapse.core.errors import Interrupted, SynapseError, most_severe, to_synapse_error


class Phases:
    """Collects the errors of a run, the most severe of which decides its exit code.

    The work is one phase, and each part of the clean-up is another.
    An error or a signal ends only the current phase, so the later ones still run.
    """

    def __init__(self) -> None:
        self.errors: list[SynapseError] = []
        self._current: asyncio.Task[None] | None = None

    async def run(self, phase: Coroutine[None, None, None]) -> None:
        """Run one phase as a task that `interrupt` can cancel."""
        self._current = asyncio.create_task(phase)
        try:
            with self.collecting_errors():
                await self._current
        except asyncio.CancelledError:
            if not self.is_interrupted:
                raise

    @contextmanager
    def collecting_errors(self) -> Iterator[None]:
        """Add an exception from the block to `errors`, and continue after the block."""
        try:
            yield
        except Exception as error:
            self.errors.append(to_synapse_error(error))

    def interrupt(self, signal_number: int) -> None:
        """Cancel the current phase. A signal that comes between or after the phases is ignored."""
        phase = self._current
        if phase is not None:
            if phase.done() or phase.cancelling():
                return
            phase.cancel()
        self.errors.append(Interrupted(signal_number))

    @property
    def is_interrupted(self) -> bool:
        """Whether a signal has cancelled a phase, or came before the first."""
        return any(isinstance(error, Interrupted) for error in self.errors)

    def most_severe_error(self) -> SynapseError | None:
        """Return the error that decides the exit code."""
        return most_severe(self.errors)
