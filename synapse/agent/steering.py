"""Messages that the user sends while a run is under way."""

from synapse.core import tags
from synapse.core.messages import Reply


def quoted(text: str) -> str:
    """Mark text as something that the user said besides the task."""
    return tags.tagged("the-user-also-said", text)


class Steering:
    """A queue of the user's messages. It is an inbox, and gives the last finish condition."""

    def __init__(self) -> None:
        self._messages: list[str] = []
        self._delivered = 0
        self._is_closed = False

    def add(self, text: str) -> bool:
        """Queue a message. Return False if the run has finished, so that it comes too late."""
        if self._is_closed:
            return False
        self._messages.append(quoted(text))
        return True

    def __call__(self) -> list[str]:
        """Return the messages that the model has not been sent yet."""
        new = self._messages[self._delivered :]
        self._delivered = len(self._messages)
        return new

    @property
    def has_undelivered(self) -> bool:
        """Whether a message is still in the queue."""
        return self._delivered < len(self._messages)

    def pinned_text(self) -> str:
        """Return every message that has been delivered."""
        return "\n\n".join(self._messages[: self._delivered])

    async def close_if_delivered(self, reply: Reply) -> str | None:
        """Ask for a new answer if a message came in meanwhile. Otherwise accept no more."""
        self._is_closed = not self.has_undelivered
        if self._is_closed:
            return None
        return "Take that into account, and give your whole answer again."
