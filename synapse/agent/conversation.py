"""What the model has seen. Between compactions it only grows, so each request extends the last."""

from collections.abc import Sequence

from synapse.core.messages import Json, Message, Prompt, Reply, ToolSpec, UserMessage
from synapse.core.redaction import Redactor
from synapse.store.session import SessionLog

CHARACTERS_A_TOKEN = 3
"""Fewer than most text has, so that an estimate errs towards full."""
_TOKENS_AN_IMAGE = 1600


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
        self._prefix_tokens = len(system + repr(tools)) // CHARACTERS_A_TOKEN
        self.tokens = self._prefix_tokens
        """About how large the next request will be."""
        log.set_prefix(system, tools)

    def add(self, message: Message) -> None:
        self._log.add(message)
        self._messages.append(message)
        self.turns += isinstance(message, Reply)
        self.tokens += _tokens(message)
        if isinstance(message, Reply):  # The provider's count includes reasoning.
            self.tokens = max(self.tokens, message.usage.input_tokens + message.usage.output_tokens)

    def restart(self, message: UserMessage) -> None:
        """Put one message in the place of all. Reasoning state goes with the replies."""
        message = self._redact(message)
        self._log.restart(message)
        self._messages[:] = [message]
        self.tokens = self._prefix_tokens + _tokens(message)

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


def _tokens(message: Message) -> int:
    if isinstance(message, Reply):
        text, images = (
            message.text + "".join(call.name + call.arguments for call in message.calls),
            0,
        )
    else:
        text, images = message.text, len(message.images)
    return len(text.encode(errors="replace")) // CHARACTERS_A_TOKEN + images * _TOKENS_AN_IMAGE + 10


def _is_whole(reply: Reply) -> bool:
    return reply.stop == "end" and bool(reply.text.strip())


def _is_unfinished(reply: Reply) -> bool:
    return reply.stop == "length" or not reply.text.strip()
