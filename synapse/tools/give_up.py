"""The `give_up` tool."""

from pydantic import Field

from synapse.agent.tool import Action, Arguments, Outcome, Tool
from synapse.core.errors import GaveUp
from synapse.policy.decisions import Effects


class GiveUpArguments(Arguments):
    """The arguments of `give_up`."""

    reason: str = Field(min_length=1)


class GiveUp(Tool[GiveUpArguments]):
    """Ends the run as unfinished, so that the model never has to pass a failure off as success."""

    name = "give_up"
    description = "End the run unfinished. Say what you tried and what blocks you."
    arguments = GiveUpArguments

    def plan(self, arguments: GiveUpArguments) -> Action:
        async def run() -> Outcome:
            raise GaveUp(arguments.reason)

        return Action(arguments.reason, Effects(), run)
