"""Lets a run clean up after any error or signal."""

import asyncio
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager

from synapse.core.errors import Interrupted, SynapseError, most_severe, to_synapse_error


class Steps:
    """Runs a run's steps and collects their errors. An error or a signal ends only one step."""

    def __init__(self) -> None:
        self.errors: list[SynapseError] = []
        self._current: asyncio.Task[None] | None = None

    async def run(self, step: Coroutine[None, None, None]) -> None:
        """Run one step as a task that `interrupt` can cancel."""
        self._current = asyncio.create_task(step)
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
        """Cancel the current step. A signal that comes between or after the steps is ignored."""
        step = self._current
        if step is None or (not step.cancelling() and step.cancel()):
            self.errors.append(Interrupted(signal_number))

    @property
    def is_interrupted(self) -> bool:
        """Whether a signal has cancelled a step, or came before the first."""
        return any(isinstance(error, Interrupted) for error in self.errors)

    def most_severe_error(self) -> SynapseError | None:
        """Return the error that decides the exit code."""
        return most_severe(self.errors)
