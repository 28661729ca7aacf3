"""What counts as an answer."""

from synapse.runtime.capability import Capability, Stage
from synapse.runtime.context import AgentContext
from synapse.verify.answer import CompleteAnswer


def complete_answer(context: AgentContext) -> Capability:
    """Ask the model again after a reply that is empty or cut off."""
    return Capability(finish_conditions={Stage.ANSWER: CompleteAnswer()})
