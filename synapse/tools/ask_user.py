"""The `ask_user` tool."""

from pydantic import Field

from synapse.agent.tool import Action, Arguments, Outcome, Tool
from synapse.core.errors import Paused
from synapse.core.messages import Pending
from synapse.policy.decisions import Effects


class AskArguments(Arguments):
    """The arguments of `ask_user`."""

    question: str = Field(min_length=1)


class AskUser(Tool[AskArguments]):
    """Pauses the run with a question. On resuming, the user's answer is this call's result."""

    name = "ask_user"
    description = "Ask the user what you cannot settle yourself. The answer may take days."
    arguments = AskArguments

    def plan(self, arguments: AskArguments) -> Action:
        async def run() -> Outcome:
            raise Paused(Pending("question", self.name, arguments.question))

        return Action(arguments.question, Effects(), run)
