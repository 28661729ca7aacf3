"""What the model has seen. It only ever grows, so each request extends the one before."""

from collections.abc import Sequence

from synapse.core.messages import Json, Message, Prompt, Reply, ToolSpec, UserMessage
from synapse.core.redaction import Redactor
from synapse.store.session import SessionLog


class Conversation:
    def __init__(
        self,
        system: str,
        tools: Sequence[ToolSpec],
        schema: Json | None,
        log: SessionLog,
        redact: Redactor,
    ) -> None:
        self._messages: list[Message] = []
        self._log = log
        self._redact = redact
        self.prompt = Prompt(system, tools, self._messages, schema)
        self.turns = 0
        log.set_prefix(system, tools)

    def add(self, message: Message) -> None:
        self._log.add(message)
        self._messages.append(message)
        self.turns += isinstance(message, Reply)

    def tell(self, *notes: UserMessage) -> None:
        """Add notes as one user message, since some chat templates refuse two in a row."""
        if notes:
            text = self._redact("\n\n".join(note.text for note in notes))
            self.add(UserMessage(text, tuple(image for note in notes for image in note.images)))

    @property
    def answer(self) -> str:
        """The last reply if it was an answer, joined to the cut-off replies that it continues."""
        replies = [message for message in self._messages if isinstance(message, Reply)]
        if not replies or replies[-1].calls or not _is_whole(replies[-1]):
            return ""
        parts = [replies.pop().text]
        while replies and not replies[-1].calls and _is_unfinished(replies[-1]):
            parts.append(replies.pop().text)
        return "".join(reversed(parts)).strip("\n")


def _is_whole(reply: Reply) -> bool:
    return reply.stop == "end" and bool(reply.text.strip())


def _is_unfinished(reply: Reply) -> bool:
    return reply.stop == "length" or not reply.text.strip()
