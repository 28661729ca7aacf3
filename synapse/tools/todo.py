"""`todo`: a plan that the model keeps for itself, and that outlasts compaction."""

from dataclasses import dataclass

from pydantic import Field

from synapse.agent.tool import Action, Arguments, Outcome, Tool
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

    def keepsake(self) -> str:
        return self.text and f"<todo>\n{self.text}\n</todo>"
