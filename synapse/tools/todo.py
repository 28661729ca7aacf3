"""The `todo` tool."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from pydantic import Field

from synapse.agent.habits import own_name, translate
from synapse.agent.tool import Action, Arguments, Outcome, Tool
from synapse.core.errors import ToolError
from synapse.core.messages import Message, Reply
from synapse.core.tags import tagged
from synapse.policy.decisions import Effects


class TodoArguments(Arguments):
    """The arguments of `todo`."""

    text: str = Field(max_length=4000, description="One step a line, after [ ] or [x]")


@dataclass
class Todo(Tool[TodoArguments]):
    """Stores a to-do list that the model keeps for itself, and that survives compaction."""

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
        """Restore the list from the last valid `todo` call in a resumed conversation."""
        for message in messages:
            if not isinstance(message, Reply):
                continue
            for call in message.calls:
                if own_name(call.name) == self.name:
                    arguments = translate(call, {self.name: self}).call.arguments
                    with suppress(ToolError):
                        self.text = self.parse(arguments).text.strip()

    def pinned_text(self) -> str:
        """Return the list as the text to keep through compaction, or "" if there is none."""
        if not self.text:
            return ""
        return tagged("todo", self.text)
