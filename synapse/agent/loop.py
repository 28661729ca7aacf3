"""The agent loop. Every feature attaches to one of its three seams; none is written here."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol

from synapse.agent.conversation import Conversation
from synapse.agent.pipeline import Pipeline
from synapse.core.events import Emit, TurnFinished, TurnStarted
from synapse.core.frozen import Frozen
from synapse.core.messages import Prompt, Reply, UserMessage

Inbox = Callable[[], list[str]]
"""Gives what has come up since the last turn, for the model to be told. May end the run."""

FinishCondition = Callable[[Reply], Awaitable[str | None]]
"""Passes with None, sends the model back to work with feedback, or raises to end the run."""


class Model(Protocol):
    async def reply(self, prompt: Prompt) -> Reply: ...


class Agent(Frozen):
    model: Model
    conversation: Conversation
    inboxes: Sequence[Inbox]
    pipeline: Pipeline
    conditions: Sequence[FinishCondition]
    emit: Emit

    async def run(self, task: UserMessage) -> None:
        """Work until the model has answered and every condition agrees."""
        waiting = [task]
        while True:
            news = [UserMessage(note) for inbox in self.inboxes for note in inbox()]
            self.conversation.tell(*news, *waiting)
            reply = await self._ask()
            if reply.calls:
                await self.pipeline.run(reply.calls, self.conversation.add)
                waiting = []
            elif feedback := await self._objection(reply):
                waiting = [UserMessage(feedback)]
            else:
                return

    async def _ask(self) -> Reply:
        turn = self.conversation.turns + 1
        self.emit(TurnStarted(turn))
        reply = await self.model.reply(self.conversation.prompt)
        self.conversation.add(reply)
        self.emit(TurnFinished(turn, reply.text, len(reply.calls), reply.usage))
        return reply

    async def _objection(self, reply: Reply) -> str | None:
        for condition in self.conditions:
            if feedback := await condition(reply):
                return feedback
        return None
