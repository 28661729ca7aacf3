"""`give_up`: the honest way out, so that failing never has to look like an answer."""

from pydantic import Field

from synapse.agent.tool import Action, Arguments, Outcome, Tool
from synapse.core.errors import GaveUp
from synapse.policy.decisions import Effects


class GiveUpArguments(Arguments):
    reason: str = Field(min_length=1)


class GiveUp(Tool[GiveUpArguments]):
    name = "give_up"
    description = "End the run unfinished. Say what you tried and what blocks you."
    arguments = GiveUpArguments

    def plan(self, arguments: GiveUpArguments) -> Action:
        async def run() -> Outcome:
            raise GaveUp(arguments.reason)

        return Action(arguments.reason, Effects(), run)
