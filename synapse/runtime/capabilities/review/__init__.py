"""`--review`: a run ends well only once a fresh agent has read its changes."""

from synapse.agent.rounds import RepairRounds
from synapse.runtime.capability import Capability, Stage
from synapse.runtime.context import AgentContext


def review(agent: AgentContext) -> Capability:
    """Have a reviewer read the work when the model answers, and send its findings back."""
    profile = agent.config.extensions.reviewer
    if profile is None:
        return Capability()
    from synapse.runtime.capabilities.review.condition import Review

    condition = Review(agent, profile, RepairRounds(agent.config.check_rounds))
    return Capability(finish={Stage.REVIEW: condition})
