"""Server-sent events, from bytes split anywhere."""

from synapse.providers.failures import Failure

MAX_EVENT_BYTES = 32 * 2**20


class EventParser:
    """Gives each event's data. No protocol that we speak needs its other fields."""

    def __init__(self) -> None:
        self._line = bytearray()
        self._data: list[bytes] = []
        self._size = 0
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[str]:
        if not chunk:
            return []
        skip_lf = self._after_cr and chunk.startswith(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        events = []
        # Lines are split as bytes: str.splitlines() also breaks on U+2028, which is legal in JSON.
        for piece in chunk[skip_lf:].splitlines(keepends=True):
            self._line += piece
            self._size += len(piece)
            if self._size > MAX_EVENT_BYTES:
                raise Failure("bad_response", "The provider sent an event of more than 32 MiB.")
            if piece.endswith((b"\r", b"\n")):
                events += self._end_line()
        return events

    def close(self) -> list[str]:
        """The last event, which some servers send without the blank line after it."""
        return self._end_line() + self._end_line()

    def _end_line(self) -> list[str]:
        line = bytes(self._line).rstrip(b"\r\n").removeprefix(b"\xef\xbb\xbf")
        self._line.clear()
        if line.startswith(b"data:"):
            self._data.append(line[5:].removeprefix(b" "))
        if line:
            return []
        data = b"\n".join(self._data)
        self._data, self._size = [], 0
        return [data.decode(errors="replace")] if data.strip() else []
