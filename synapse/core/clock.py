"""Time as the logs and events state it."""

import time
from datetime import UTC, datetime


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class Stopwatch:
    def __init__(self) -> None:
        self._started = time.monotonic()

    @property
    def ms(self) -> int:
        return round((time.monotonic() - self._started) * 1000)
