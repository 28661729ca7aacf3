"""SIGINT, SIGTERM and SIGHUP end a command with its result, never with a traceback or silence."""

import os
import signal
from collections.abc import Callable

from synapse.core.errors import Interrupted

_GRACE_SECONDS = 15


class Signalled(BaseException):
    """Not an Exception, so that no library on the way up swallows it."""

    def __init__(self, number: int) -> None:
        self.error = Interrupted(number)


def handle(handler: Callable[[int], object]) -> None:
    def receive(number: int, _: object) -> None:
        # A reader that has stopped reading must not keep a job alive that was told to end.
        if not signal.getitimer(signal.ITIMER_REAL)[0]:
            signal.signal(signal.SIGALRM, lambda *_: os._exit(128 + number))
            signal.alarm(_GRACE_SECONDS)
        handler(number)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, receive)


def raise_on_signal() -> None:
    def stop(number: int) -> None:
        hold()
        raise Signalled(number)

    handle(stop)


def hold() -> None:
    """Let the result be written whole. A second signal still ends a process that is stuck."""
    handle(lambda number: signal.signal(number, signal.SIG_DFL))
