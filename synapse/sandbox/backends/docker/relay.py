"""Carries a container's connections over one process's stdin and stdout.

No socket can be shared with an engine in a virtual machine, as on macOS. Both ends use this file.
In the container it runs under the image's own Python, 3.8 or later, so it imports nothing of ours:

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
"""A frame's kind, its connection's number, and the length of what follows."""
_READY, _OPEN, _DATA, _TAKEN, _END, _RESET = range(6)
_CHUNK = 2**16
_WINDOW = 16
"""Frames that may be on their way, so that one slow reader holds up no other connection."""
_MAX_CONNECTIONS = 256


class Link:
    def __init__(self, chunks: Iterator[bytes], write: Callable[[bytes], object]) -> None:
        self._frames = _frames(chunks)
        self._write = write
        self._writing = threading.Lock()
        self._connections: dict[int, _Connection] = {}

    def wait_until_ready(self) -> bool:
        return next(self._frames, None) == (_READY, 0, b"")

    def serve(self, connected: Callable[[int, socket.socket], None] | None = None) -> None:
        """Deliver frames until the other end goes. `connected` takes each new connection."""
        with suppress(OSError, IndexError, RuntimeError):
            for kind, number, data in self._frames:
                if connection := self._connections.get(number):
                    connection.receive(kind, data)
                elif kind == _OPEN and connected and len(self._connections) < _MAX_CONNECTIONS:
                    ours, theirs = socket.socketpair()
                    self.carry(number, ours)
                    connected(data[0], theirs)
                elif kind == _OPEN:
                    self.send(_RESET, number)
        for connection in list(self._connections.values()):
            connection.receive(_RESET, b"")

    def carry(self, number: int, local: socket.socket, door: int | None = None) -> None:
        connection = self._connections[number] = _Connection(self, number, local)
        if door is not None:
            self.send(_OPEN, number, bytes([door]))

        def run() -> None:
            connection.run()
            del self._connections[number]

        _in_a_thread(run)

    def send(self, kind: int, number: int, data: bytes = b"") -> None:
        with self._writing, suppress(OSError):
            self._write(_HEADER.pack(kind, number, len(data)) + data)


class _Connection:
    def __init__(self, link: Link, number: int, local: socket.socket) -> None:
        self._link = link
        self._number = number
        self._local = local
        self._credit = threading.Semaphore(_WINDOW)
        self._inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._is_reset = False

    def receive(self, kind: int, data: bytes) -> None:
        if kind == _TAKEN:
            self._credit.release()
        elif kind in (_DATA, _END) and self._inbox.qsize() <= _WINDOW:
            self._inbox.put(data)
        elif not self._is_reset:  # The other end takes no more. What it sent is still delivered.
            self._is_reset = True
            self._credit.release()
            self._inbox.put(b"")

    def run(self) -> None:
        sending = _in_a_thread(self._send)
        try:
            while data := self._inbox.get():
                self._local.sendall(data)
                self._link.send(_TAKEN, self._number)
            self._local.shutdown(socket.SHUT_WR)
        except OSError:
            self._link.send(_RESET, self._number)
        sending.join()
        self._local.close()

    def _send(self) -> None:
        with suppress(OSError):
            while (
                self._credit.acquire() and not self._is_reset and (data := self._local.recv(_CHUNK))
            ):
                self._link.send(_DATA, self._number, data)
        self._link.send(_END, self._number)


def _frames(chunks: Iterator[bytes]) -> Iterator[tuple[int, int, bytes]]:
    pending = b""
    for chunk in chunks:
        pending += chunk
        while len(pending) >= _HEADER.size:
            kind, number, size = _HEADER.unpack_from(pending)
            if size > _CHUNK:
                return
            if len(pending) < (end := _HEADER.size + size):
                break
            yield kind, number, pending[_HEADER.size : end]
            pending = pending[end:]


def _in_a_thread(work: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


def main(*doors: str) -> None:
    def write(data: bytes) -> None:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()

    def accept(door: int, listener: socket.socket) -> None:
        while True:
            link.carry(next(numbers), listener.accept()[0], door)

    link, numbers = Link(iter(lambda: os.read(0, _CHUNK), b""), write), itertools.count(1)
    for door, text in enumerate(doors):
        address, port = text.split(",")
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        _in_a_thread(accept, door, socket.create_server((address, int(port)), family=family))
    link.send(_READY, 0)
    link.serve()


if __name__ == "__main__":
    main(*sys.argv[1:])
