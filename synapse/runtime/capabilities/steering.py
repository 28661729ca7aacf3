"""What the user says while a run is under way."""

from synapse.runtime.capability import Capability, PinnedSection, Stage
from synapse.runtime.context import AgentContext


def steering(context: AgentContext) -> Capability:
    """Deliver the user's messages, and let the run finish only once the model has had them all."""
    inbox = context.run.steering
    return Capability(
        inboxes=[inbox],
        finish_conditions={Stage.STEERING: inbox.close_if_delivered},
        pinned={PinnedSection.STEERING: inbox.pinned_text},
    )
