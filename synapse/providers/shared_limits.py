"""What clients that work side by side have in common: a provider's rate limit, and a purse."""

import asyncio
import random
import time
from dataclasses import dataclass, field

from synapse.core.errors import LimitReached


@dataclass
class SharedLimits:
    max_cost: float | None = None
    """Dollars for all of them together."""
    cost: float = 0
    _held_until: dict[str, float] = field(default_factory=dict)

    def hold(self, origin: str, seconds: float) -> None:
        """One client has been told to slow down, which holds for all."""
        until = time.monotonic() + seconds
        self._held_until[origin] = max(until, self._held_until.get(origin, 0))

    async def wait(self, origin: str) -> None:
        """Until a request may be sent. They do not all set off in the same instant."""
        while (left := self._held_until.get(origin, 0) - time.monotonic()) > 0:
            await asyncio.sleep(left * random.uniform(1, 1.25))
        self.refuse_if_spent()

    def refuse_if_spent(self) -> None:
        if self.max_cost is not None and self.cost >= self.max_cost:
            message = f"The batch has spent its ${self.max_cost:g}."
            raise LimitReached(
                "max_cost", message, hint="Run it again, to go on with as much more."
            )
