"""What the model has seen. Between compactions it only grows, so each request extends the last."""

from synapse.core.messages import Json, Message, Prompt, Reply, UserMessage
from synapse.session.log import SessionLog
from synapse.session.records import CompactionRecord, Prefix

CHARACTERS_PER_TOKEN = 3
"""Fewer than most text has, so that an estimate errs towards full."""
ROLE_HEADING = "\n\n# Your role\n\n"
"""Comes before a profile's part of the system prompt."""
_TOKENS_AN_IMAGE = 1600


class Conversation:
    def __init__(self, prefix: Prefix, schema: Json | None, log: SessionLog) -> None:
        """It goes on from where the log's conversation stands."""
        known = log.state.active(Prefix)[-1:]
        if known and _serves_for(known[0], prefix):
            prefix = known[0]  # The provider's cache, and its reasoning state, stay valid.
        else:
            log.write(prefix)
        self._messages: list[Message] = []
        self._closing: list[Reply] = []
        """This run's replies since its last call."""
        self._log = log
        self.prompt = Prompt(prefix.system, prefix.tools, self._messages, schema)
        self.turns = 0
        self._prefix_tokens = len(prefix.system + repr(prefix.tools)) // CHARACTERS_PER_TOKEN
        self.tokens = self._prefix_tokens
        """About how large the next request will be."""
        for message in log.state.messages():
            self._take(message)

    def add(self, message: Message) -> None:
        self._log.write(message)
        self._take(message)
        if isinstance(message, Reply):
            self.turns += 1
            self._closing = [] if message.calls else [*self._closing, message]

    def _take(self, message: Message) -> None:
        self._messages.append(message)
        self.tokens += _tokens(message)
        if isinstance(message, Reply):  # The provider's count includes reasoning.
            self.tokens = max(self.tokens, message.usage.input_tokens + message.usage.output_tokens)

    def restart(self, message: UserMessage, notes: str) -> None:
        """Put one message in the place of all. Reasoning state goes with the replies."""
        message = self._log.redact(message)
        self._log.write(CompactionRecord(message, notes))
        self._messages[:] = [message]
        self.tokens = self._prefix_tokens + _tokens(message)

    def tell(self, *notes: UserMessage) -> None:
        """Add notes as one user message, since some chat templates refuse two in a row."""
        if notes:
            text = self._log.redact("\n\n".join(note.text for note in notes))
            self.add(UserMessage(text, tuple(image for note in notes for image in note.images)))

    @property
    def answer(self) -> str:
        """The last reply if it was an answer, joined to the cut-off replies that it continues."""
        replies = list(self._closing)
        if not replies or not _is_whole(replies[-1]):
            return ""
        parts = [replies.pop().text]
        while replies and _is_unfinished(replies[-1]):
            parts.append(replies.pop().text)
        return "".join(reversed(parts)).strip("\n")


def _serves_for(known: Prefix, wanted: Prefix) -> bool:
    """Another profile needs another prefix. A new wording of our own prompt does not."""
    has_role = known.system.partition(ROLE_HEADING)[2] == wanted.system.partition(ROLE_HEADING)[2]
    return (has_role or not wanted.system) and all(tool in known.tools for tool in wanted.tools)


def _tokens(message: Message) -> int:
    if isinstance(message, Reply):
        text = message.text + "".join(call.name + call.arguments for call in message.calls)
        images = 0
    else:
        text, images = message.text, len(message.images)
    return (
        len(text.encode(errors="replace")) // CHARACTERS_PER_TOKEN + images * _TOKENS_AN_IMAGE + 10
    )


def _is_whole(reply: Reply) -> bool:
    return reply.stop == "end" and bool(reply.text.strip())


def _is_unfinished(reply: Reply) -> bool:
    return reply.stop == "length" or not reply.text.strip()
