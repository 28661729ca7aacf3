"""The agent loop.

Features attach at three extension points: inboxes, the tool pipeline and finish conditions.
`runtime/agents.py` lists the features that each kind of agent gets.
"""

from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol

from synapse.agent.conversation import Conversation
from synapse.agent.pipeline import Pipeline
from synapse.core.events import Emit, TurnFinished, TurnStarted
from synapse.core.frozen import Frozen
from synapse.core.messages import ModelRequest, Reply, UserMessage

Inbox = Callable[[], list[str]]
"""Returns what the model should be told before its next turn.

It may raise to end the run, as `Budget` does when the turns, tokens or money are used up.
"""

FinishCondition = Callable[[Reply], Awaitable[str | None]]
"""Decides whether an answer may end the run.

It returns None to pass, returns feedback to send the model back to work, or raises to end the run.
"""


class Model(Protocol):
    """Anything that replies to a request: a provider's client, or a recording."""

    async def reply(self, request: ModelRequest) -> Reply: ...


class Agent(Frozen):
    """A model with tools, which works on a task until it may finish."""

    model: Model
    conversation: Conversation
    inboxes: Sequence[Inbox]
    pipeline: Pipeline
    finish_conditions: Sequence[FinishCondition]
    emit: Emit

    async def run(self, first_message: UserMessage) -> None:
        """Work until the model has answered and every finish condition passes."""
        unsent = [first_message]
        while True:
            notices = [UserMessage(text) for inbox in self.inboxes for text in inbox()]
            self.conversation.add_user_messages(*notices, *unsent)
            reply = await self._ask_model()
            if reply.calls:
                await self.pipeline.run(reply.calls, self.conversation.add)
                unsent = []
            elif feedback := await self._first_feedback(reply):
                unsent = [UserMessage(feedback)]
            else:
                return

    async def _ask_model(self) -> Reply:
        turn = self.conversation.turns + 1
        self.emit(TurnStarted(turn))
        reply = await self.model.reply(self.conversation.request)
        self.conversation.add(reply)
        self.emit(TurnFinished(turn, reply.text, len(reply.calls), reply.usage))
        return reply

    async def _first_feedback(self, reply: Reply) -> str | None:
        """Run the finish conditions in order, until one does not pass."""
        for condition in self.finish_conditions:
            if feedback := await condition(reply):
                return feedback
        return None
