"""Keeps a long run inside the model's window. It is the one thing that rewrites a conversation.

It stands between the loop and the model, so the loop knows nothing of it.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

from synapse.agent.conversation import CHARACTERS_PER_TOKEN, Conversation
from synapse.agent.loop import Model
from synapse.core.errors import LimitReached
from synapse.core.events import Compacted, Emit
from synapse.core.messages import Message, Prompt, Reply, ToolResult, Usage, UserMessage
from synapse.core.tags import tagged
from synapse.core.text import shortened

PinnedText = Callable[[], str]
"""Gives what the model must still have word for word afterwards."""

# Shares of the window.
_FULL = 0.75
_LEAST_GAIN = 0.1
_TRANSCRIPT = 0.5
_SUMMARY = 0.08
_RECENT = 0.08

_LEAST_SHOWN = 200


class Compactor:
    def __init__(
        self,
        model: Model,
        conversation: Conversation,
        window: int,
        task: UserMessage,
        keepsakes: Sequence[PinnedText],
        emit: Emit,
        notes: str = "",
    ) -> None:
        """`notes` are those of the conversation's last compaction."""
        self._model = model
        self._conversation = conversation
        self._window = window
        self._task = task
        self._keepsakes = keepsakes
        self._emit = emit
        self._summary = notes
        self._floor = 0
        """The size of the conversation when it last held nothing that could be left out."""

    async def reply(self, prompt: Prompt) -> Reply:
        size = self._conversation.tokens
        if len(prompt.messages) == 1:
            self._floor = size
        is_full = size > max(_FULL * self._window, self._floor + _LEAST_GAIN * self._window)
        if is_full and self.can_compact():
            await self.compact()
        try:
            return await self._model.reply(prompt)
        except LimitReached as error:
            if error.kind != "context_overflow" or not self.can_compact():
                raise
        # The window is smaller than we thought.
        self._window = min(self._window, self._conversation.tokens)
        await self.compact()
        return await self._model.reply(prompt)

    def can_compact(self) -> bool:
        """Not in the middle of an answer that was cut off, whose start would be lost."""
        replies = (m for m in reversed(self._conversation.prompt.messages) if isinstance(m, Reply))
        last = next(replies, None)
        return last is not None and (last.stop != "length" or bool(last.calls))

    async def compact(self) -> None:
        before, work = self._conversation.tokens, self._conversation.prompt.messages[1:]
        usage = await self._summarise(work)
        last_turn = max(at for at, message in enumerate(work) if isinstance(message, Reply))
        parts = [
            *(keepsake() for keepsake in self._keepsakes),
            self._task.text,
            "You have been working on this task, and the conversation was cut to fit. Go on.",
            tagged("your-notes", self._summary or "None."),
            tagged("last-turn", transcript(work[last_turn:], self._room(_RECENT))),
        ]
        message = UserMessage("\n\n".join(filter(None, parts)), self._task.images)
        self._conversation.restart(message, self._summary)
        self._floor = self._conversation.tokens
        self._emit(Compacted(before, self._floor, usage))

    async def _summarise(self, work: Sequence[Message]) -> Usage | None:
        """It is asked afresh, on a shortened transcript, since the whole may no longer fit."""
        room = self._room(_SUMMARY)
        parts = [
            shortened(self._task.text, room),
            tagged("earlier-notes", self._summary),
            tagged("transcript", transcript(work, self._room(_TRANSCRIPT))),
            f"Write the notes now, in at most {room // 8:,} words. They replace the earlier ones.",
        ]
        system = Path(__file__).with_suffix(".md").read_text("utf-8").strip()
        try:
            reply = await self._model.reply(Prompt(system, (), [UserMessage("\n\n".join(parts))]))
        except LimitReached:
            reply = None
        if reply and reply.text.strip() and reply.stop != "refusal":
            self._summary = shortened(reply.text.strip(), room)
        else:
            self._summary = shortened(f"{self._summary}\n{transcript(work, room)}".strip(), room)
        return reply.usage if reply else None

    def _room(self, share: float) -> int:
        return max(4 * _LEAST_SHOWN, int(share * self._window * CHARACTERS_PER_TOKEN))


def transcript(messages: Sequence[Message], room: int) -> str:
    """About `room` characters. The longest entries are cut first, and then the oldest dropped."""
    entries = list(map(_entry, messages))
    longest = room
    while longest > _LEAST_SHOWN and sum(min(len(entry), longest) for entry in entries) > room:
        longest = int(longest * 0.8)
    return "\n".join(shortened(entry, longest) for entry in entries)[-room:]


def _entry(message: Message) -> str:
    if isinstance(message, Reply):
        calls = [f"{call.name}({call.arguments})" for call in message.calls]
        return "Agent: " + " ".join(filter(None, (message.text, *calls)))
    return (
        f"Result: {message.text}" if isinstance(message, ToolResult) else f"Synapse: {message.text}"
    )
