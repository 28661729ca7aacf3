"""What Synapse itself has to tell the model."""

from synapse.core.events import Event, FellBack
from synapse.runtime.capability import Capability
from synapse.runtime.context import AgentContext


def notices(context: AgentContext) -> Capability:
    """Deliver the run's notices, and add one when the model is replaced by a fallback."""
    inbox = context.run.notices

    def on_event(event: Event) -> None:
        if isinstance(event, FellBack) and not event.agent:
            inbox.add(f"Your model is now {event.model}, through the provider {event.provider}.")

    context.result.listeners.append(on_event)
    return Capability(inboxes=[inbox])
