"""Limits, as inboxes: they tell the model when the end is near, and then end the run."""

from dataclasses import dataclass

from synapse.agent.conversation import Conversation
from synapse.core.errors import LimitReached
from synapse.core.text import count


@dataclass(frozen=True)
class TurnLimit:
    conversation: Conversation
    turns: int

    def __call__(self) -> list[str]:
        left = self.turns - self.conversation.turns
        if left <= 0:
            raise LimitReached(
                "max_turns",
                f"The task was not finished in {count(self.turns, 'turn')}.",
                hint="Raise --max-turns, or split the task.",
            )
        if left == 1:
            return ["This is your last turn. Answer if the task is done; if not, call give_up."]
        return []
