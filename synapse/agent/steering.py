"""What the user says while a run is under way. It is an inbox, and the last finish condition."""

from synapse.core import tags
from synapse.core.messages import Reply


def quoted(text: str) -> str:
    return tags.tagged("the-user-also-said", text)


class Steering:
    def __init__(self) -> None:
        self._said: list[str] = []
        self._told = 0
        self._is_over = False

    def add(self, text: str) -> bool:
        """False if it comes too late for the model to be told."""
        self._said += [] if self._is_over else [quoted(text)]
        return not self._is_over

    def __call__(self) -> list[str]:
        news, self._told = self._said[self._told :], len(self._said)
        return news

    @property
    def unheard(self) -> int:
        return len(self._said) - self._told

    def pinned_text(self) -> str:
        return "\n\n".join(self._said[: self._told])

    async def is_heard(self, reply: Reply) -> str | None:
        self._is_over = not self.unheard
        return (
            None if self._is_over else "Take that into account, and give your whole answer again."
        )
