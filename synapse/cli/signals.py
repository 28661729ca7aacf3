"""SIGINT, SIGTERM and SIGHUP end a command with its result, never with a traceback or silence."""

import signal
from collections.abc import Callable

from synapse.core.errors import Interrupted


class Signalled(BaseException):
    """Not an Exception, so that no library on the way up swallows it."""

    def __init__(self, number: int) -> None:
        self.error = Interrupted(number)


def handle(handler: Callable[[int], object]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, lambda received, _: handler(received))


def raise_on_signal() -> None:
    def stop(number: int) -> None:
        hold()
        raise Signalled(number)

    handle(stop)


def hold() -> None:
    """Let the result be written whole. A second signal still ends a process that is stuck."""
    handle(lambda number: signal.signal(number, signal.SIG_DFL))
