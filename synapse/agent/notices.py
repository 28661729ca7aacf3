"""An inbox for one-off messages from Synapse to the model."""


class Notices:
    """A queue of messages, each delivered once, before the model's next turn."""

    def __init__(self) -> None:
        self._waiting: list[str] = []

    def add(self, *messages: str) -> None:
        """Queue messages."""
        self._waiting += messages

    def __call__(self) -> list[str]:
        """Return the queued messages, and empty the queue."""
        messages = self._waiting
        self._waiting = []
        return messages
