"""`todo`: a plan that the model keeps for itself, and that outlasts compaction."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from pydantic import Field

from synapse.agent.tool import Action, Arguments, Outcome, Tool
from synapse.core.errors import ToolError
from synapse.core.messages import Message, Reply
from synapse.core.tags import tagged
from synapse.policy.decisions import Effects


class TodoArguments(Arguments):
    text: str = Field(max_length=4000, description="One step a line, after [ ] or [x]")


@dataclass
class Todo(Tool[TodoArguments]):
    name = "todo"
    description = "Replace your to-do list. It is kept when a long conversation is cut."
    arguments = TodoArguments
    text: str = ""

    def plan(self, arguments: TodoArguments) -> Action:
        async def run() -> Outcome:
            self.text = arguments.text.strip()
            return Outcome("Saved.")

        return Action(arguments.text, Effects(), run)

    def restore(self, messages: Iterable[Message]) -> None:
        """Take up the list that a resumed conversation had."""
        for message in messages:
            for call in message.calls if isinstance(message, Reply) else ():
                with suppress(ToolError):
                    if call.name == self.name:
                        self.text = self.parse(call.arguments).text.strip()

    def pinned_text(self) -> str:
        return self.text and tagged("todo", self.text)
