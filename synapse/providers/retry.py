"""The one retry policy."""

import random

from synapse.config.process_env import ProcessEnv
from synapse.core.frozen import Frozen
from synapse.providers.failures import Failure

VARIABLES = {
    "retries": "SYNAPSE_RETRIES",
    "rate_limit_retries": "SYNAPSE_RATE_LIMIT_RETRIES",
    "idle_timeout": "SYNAPSE_IDLE_TIMEOUT",
}
LONGEST_WAIT = 120
"""A server that asks for more seconds than this is down, as far as a CI job is concerned."""


class RetryPolicy(Frozen):
    retries: int
    rate_limit_retries: int
    """-1 for no bound."""
    idle_timeout: int

    @classmethod
    def from_environment(cls, env: ProcessEnv) -> "RetryPolicy":
        return cls(
            env.integer(VARIABLES["retries"], 4, minimum=0),
            env.integer(VARIABLES["rate_limit_retries"], 8, minimum=-1),
            env.integer(VARIABLES["idle_timeout"], 300, minimum=1),
        )

    def delay(self, failures: list[Failure]) -> float | None:
        """Seconds to wait after the last of one request's `failures`, or None to give up."""
        last = failures[-1]
        limited = last.kind == "rate_limited"
        alike = sum((failure.kind == "rate_limited") == limited for failure in failures)
        allowed = self.rate_limit_retries if limited else self.retries
        if not last.transient or 0 <= allowed < alike or (last.wait or 0) > LONGEST_WAIT:
            return None
        if last.wait is not None:
            return max(last.wait, 0.05)  # A hint of zero must not become a busy loop.
        backoff = min(0.5 * 2.0 ** min(alike - 1, 10), 30 if limited else 8)
        return backoff * random.uniform(0.75, 1)
