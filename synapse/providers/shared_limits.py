"""The limits that concurrent clients share: providers' rate limits, and a budget."""

import asyncio
import random
import time
from dataclasses import dataclass, field

from synapse.core.errors import LimitReached


@dataclass
class SharedLimits:
    """Makes clients back off together after a rate limit, and caps their total cost."""

    max_cost: float | None = None
    """The budget of all clients together, in dollars."""
    cost: float = 0
    _paused_until: dict[str, float] = field(default_factory=dict)

    def back_off(self, origin: str, seconds: float) -> None:
        """Delay every client's requests to `origin`, because one of them was rate limited."""
        until = time.monotonic() + seconds
        self._paused_until[origin] = max(until, self._paused_until.get(origin, 0))

    async def wait(self, origin: str) -> None:
        """Wait until a request may be sent to `origin`. Raise if the budget is spent."""
        while (remaining := self._paused_until.get(origin, 0) - time.monotonic()) > 0:
            # The jitter keeps the clients from all resuming in the same instant.
            await asyncio.sleep(remaining * random.uniform(1, 1.25))
        self.raise_if_over_budget()

    def raise_if_over_budget(self) -> None:
        """Raise `LimitReached` if the budget is used up."""
        if self.max_cost is not None and self.cost >= self.max_cost:
            message = f"The batch has spent its ${self.max_cost:g}."
            raise LimitReached(
                "max_cost", message, hint="Run it again to continue with a new budget."
            )
