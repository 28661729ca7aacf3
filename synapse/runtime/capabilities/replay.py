"""The replay of a session with several runs."""

from synapse.runtime.capability import Capability, Stage
from synapse.runtime.context import AgentContext


def replay(context: AgentContext) -> Capability:
    """Keep the run going while a recording has more prompts. A live model never does."""
    return Capability(finish_conditions={Stage.REPLAY: context.run.models.may_finish})
