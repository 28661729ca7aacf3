"""Multiplexes a container's network connections over one process's stdin and stdout.

No socket can be shared with an engine in a virtual machine, as on macOS. Both ends use this file.
In the container it runs under the image's Python, 3.8 or later, so it imports nothing from Synapse:

    relay.py ADDRESS,PORT...
"""

from __future__ import annotations

import itertools
import os
import queue
import socket
import struct
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress

_HEADER = struct.Struct("!BII")
"""A frame's kind, its connection's id, and the length of its payload."""

# The kinds of frame.
_READY = 0  # The container's end is listening.
_OPEN = 1  # A new connection. The payload is the index of its port.
_DATA = 2
_ACK = 3  # One data frame was delivered, so another may be sent.
_END = 4  # The sender has no more data.
_RESET = 5  # The sender accepts no more data.

_MAX_PAYLOAD = 2**16
_WINDOW = 16
"""How many frames a connection may have in flight, so that a slow reader blocks no other."""
_MAX_CONNECTIONS = 256


class Multiplexer:
    """One end of the relay: it reads frames from `chunks`, and sends frames with `write`."""

    def __init__(self, chunks: Iterator[bytes], write: Callable[[bytes], object]) -> None:
        self._frames = _parse_frames(chunks)
        self._write = write
        self._write_lock = threading.Lock()
        self._connections: dict[int, _Connection] = {}

    def wait_until_ready(self) -> bool:
        """Wait for the first frame, and return whether it says that the other end is listening."""
        return next(self._frames, None) == (_READY, 0, b"")

    def serve(self, on_connect: Callable[[int, socket.socket], None] | None = None) -> None:
        """Deliver frames until the other end closes.

        `on_connect` gets the port index and a socket for each connection that the other end opens.
        """
        with suppress(OSError, IndexError, RuntimeError):
            for kind, connection_id, payload in self._frames:
                if connection := self._connections.get(connection_id):
                    connection.receive(kind, payload)
                elif kind == _OPEN and on_connect and len(self._connections) < _MAX_CONNECTIONS:
                    relay_end, handler_end = socket.socketpair()
                    self.add_connection(connection_id, relay_end)
                    on_connect(payload[0], handler_end)
                elif kind == _OPEN:
                    self.send(_RESET, connection_id)
        for connection in list(self._connections.values()):
            connection.receive(_RESET, b"")

    def add_connection(
        self, connection_id: int, local: socket.socket, port_index: int | None = None
    ) -> None:
        """Relay a socket's traffic. With `port_index`, also ask the other end to open its side."""
        connection = _Connection(self, connection_id, local)
        self._connections[connection_id] = connection
        if port_index is not None:
            self.send(_OPEN, connection_id, bytes([port_index]))

        def run() -> None:
            connection.run()
            del self._connections[connection_id]

        _start_thread(run)

    def send(self, kind: int, connection_id: int, payload: bytes = b"") -> None:
        """Send one frame, or drop it if the other end has closed."""
        with self._write_lock, suppress(OSError):
            self._write(_HEADER.pack(kind, connection_id, len(payload)) + payload)


class _Connection:
    """Copies data in both directions between a local socket and the multiplexer."""

    def __init__(self, multiplexer: Multiplexer, connection_id: int, local: socket.socket) -> None:
        self._multiplexer = multiplexer
        self._id = connection_id
        self._local = local
        self._send_credit = threading.Semaphore(_WINDOW)
        self._received: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        """Payloads for the local socket. An empty one marks the end."""
        self._is_reset = False

    def receive(self, kind: int, payload: bytes) -> None:
        """Handle a frame from the other end. One that overruns the window resets the connection."""
        if kind == _ACK:
            self._send_credit.release()
        elif kind in (_DATA, _END) and self._received.qsize() <= _WINDOW:
            self._received.put(payload)
        elif not self._is_reset:  # Stop sending. What was already received is still delivered.
            self._is_reset = True
            self._send_credit.release()
            self._received.put(b"")

    def run(self) -> None:
        """Copy data until both directions have ended, and close the local socket."""
        sender = _start_thread(self._send_local_data)
        try:
            while data := self._received.get():
                self._local.sendall(data)
                self._multiplexer.send(_ACK, self._id)
            self._local.shutdown(socket.SHUT_WR)
        except OSError:
            self._multiplexer.send(_RESET, self._id)
        sender.join()
        self._local.close()

    def _send_local_data(self) -> None:
        with suppress(OSError):
            while True:
                self._send_credit.acquire()
                if self._is_reset:
                    break
                data = self._local.recv(_MAX_PAYLOAD)
                if not data:
                    break
                self._multiplexer.send(_DATA, self._id, data)
        self._multiplexer.send(_END, self._id)


def _parse_frames(chunks: Iterator[bytes]) -> Iterator[tuple[int, int, bytes]]:
    """Yield each frame's kind, connection id and payload. Stop at an oversized frame."""
    buffer = b""
    for chunk in chunks:
        buffer += chunk
        while len(buffer) >= _HEADER.size:
            kind, connection_id, size = _HEADER.unpack_from(buffer)
            if size > _MAX_PAYLOAD:
                return
            end = _HEADER.size + size
            if len(buffer) < end:
                break
            yield kind, connection_id, buffer[_HEADER.size : end]
            buffer = buffer[end:]


def _start_thread(target: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=target, args=arguments, daemon=True)
    thread.start()
    return thread


def main(*ports: str) -> None:
    """Run the container's end: listen on each `ADDRESS,PORT`, and relay the connections."""

    def read() -> bytes:
        return os.read(0, _MAX_PAYLOAD)

    def write(data: bytes) -> None:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()

    multiplexer = Multiplexer(iter(read, b""), write)
    connection_ids = itertools.count(1)

    def accept_forever(port_index: int, listener: socket.socket) -> None:
        while True:
            connection_id = next(connection_ids)
            local, _ = listener.accept()
            multiplexer.add_connection(connection_id, local, port_index)

    for port_index, address_and_port in enumerate(ports):
        address, port = address_and_port.split(",")
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        listener = socket.create_server((address, int(port)), family=family)
        _start_thread(accept_forever, port_index, listener)
    multiplexer.send(_READY, 0)
    multiplexer.serve()


if __name__ == "__main__":
    main(*sys.argv[1:])
