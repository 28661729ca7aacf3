"""An incremental parser for server-sent events."""

from synapse.providers.failures import ProviderFailure

MAX_EVENT_BYTES = 32 * 2**20


class EventParser:
    """Extracts the data of each event from a stream whose chunks may be split anywhere.

    The other fields of an event are ignored, since no supported protocol needs them.
    """

    def __init__(self) -> None:
        self._line = bytearray()
        self._data: list[bytes] = []
        self._size = 0
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[str]:
        """Parse the next chunk, and return the data of the events that it completes."""
        if not chunk:
            return []
        completes_crlf = self._after_cr and chunk.startswith(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        if completes_crlf:
            chunk = chunk[1:]
        events = []
        # Lines are split as bytes: str.splitlines() also breaks on U+2028, which is legal in JSON.
        for piece in chunk.splitlines(keepends=True):
            self._line += piece
            self._size += len(piece)
            if self._size > MAX_EVENT_BYTES:
                raise ProviderFailure(
                    "bad_response", "The provider sent an event of more than 32 MiB."
                )
            if piece.endswith((b"\r", b"\n")):
                events += self._end_line()
        return events

    def close(self) -> list[str]:
        """Return the last event's data, if the server sent no blank line after it."""
        return self._end_line() + self._end_line()

    def _end_line(self) -> list[str]:
        """Process the buffered line. If it is blank, return the data of the event that it ends."""
        line = bytes(self._line).rstrip(b"\r\n").removeprefix(b"\xef\xbb\xbf")
        self._line.clear()
        if line.startswith(b"data:"):
            self._data.append(line[5:].removeprefix(b" "))
        if line:
            return []
        data = b"\n".join(self._data)
        self._data = []
        self._size = 0
        if not data.strip():
            return []
        return [data.decode(errors="replace")]
