"""Parses the output of a command that runs in a container."""

import asyncio
import os
import threading
from contextlib import suppress

from synapse.core.redaction import overlap
from synapse.sandbox.backends.docker.engine import Attachment
from synapse.sandbox.shell import Sink

_EXIT_CODE_DIGITS = 3


class CommandOutput:
    """Reads a command's stream in a thread, and passes the command's own output to a sink.

    The wrapper scripts in `container.py` write a line with their pid, and then the output. Unless
    the command is the last, they end with `marker` and the exit code as three digits.
    """

    def __init__(self, sink: Sink) -> None:
        self.marker = os.urandom(16).hex().encode()
        self.ended = asyncio.Event()
        """Set when the exit code has arrived, or the stream has closed."""
        self.started = threading.Event()
        """Set when `leader_pid` is known, or the stream has closed."""
        self.leader_pid = 0
        """The pid of the command's session leader, in the container."""
        self.exit_code: int | None = None
        self._loop = asyncio.get_running_loop()
        self._lock = threading.Lock()
        self._sink: Sink | None = sink
        self._pending = b""
        """Bytes that are held back, because they may be the start of the pid line or the marker."""
        self._error: OSError | None = None

    def read(self, attachment: Attachment) -> None:
        """Read the stream until it closes. Call this in a thread.

        Output after the command's end is read and dropped, so that no background writer blocks.
        """
        for data in attachment.stdout_chunks():
            with self._lock:
                if self._sink:
                    self._parse(self._pending + data, self._sink)
        attachment.close()
        self._signal_end()

    def detach(self) -> None:
        """Deliver the held-back bytes, and disconnect the sink. Raise the sink's error, if any."""
        with self._lock:
            sink = self._sink
            self._sink = None
        if self._error:
            raise self._error
        if sink:
            sink(self._pending)

    def _parse(self, data: bytes, sink: Sink) -> None:
        if not self.leader_pid:
            line, newline, rest = data.partition(b"\n")
            if not newline or not line.isdigit():
                self._pending = data[-1000:]
                return
            self.leader_pid = int(line)
            data = rest
            self.started.set()

        output, marker, trailer = data.partition(self.marker)
        if not marker:  # The data may end in the first part of a marker.
            output = data[: len(data) - overlap(data, self.marker)]
        self._pending = data[len(output) :]
        try:
            sink(output)
        except OSError as error:  # The disk is full. End the command, and let `detach` raise.
            self._error = error
            trailer = b"001"
        if len(trailer) >= _EXIT_CODE_DIGITS:
            digits = trailer[:_EXIT_CODE_DIGITS]
            self.exit_code = int(digits) if digits.isdigit() else None
            self._sink = None
            self._signal_end()

    def _signal_end(self) -> None:
        self.started.set()
        with suppress(RuntimeError):  # The event loop has closed.
            self._loop.call_soon_threadsafe(self.ended.set)
