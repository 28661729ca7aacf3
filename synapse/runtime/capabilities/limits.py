"""Limits on turns, tokens, cost and time, and on repeating the same calls."""

from synapse.agent.repetition import Repetition
from synapse.runtime.capability import Capability
from synapse.runtime.context import AgentContext


def limits(context: AgentContext) -> Capability:
    """Warn the model when it nears a limit or makes no progress, and then end its work."""
    return Capability(inboxes=[Repetition(context.conversation.messages), *context.budgets])
