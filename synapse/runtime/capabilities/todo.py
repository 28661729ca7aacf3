"""The `todo` tool."""

from synapse.core.messages import Reply
from synapse.runtime.capability import Capability, PinnedSection
from synapse.runtime.context import AgentContext
from synapse.tools.todo import Todo


def todo(context: AgentContext) -> Capability:
    """Let the model keep a to-do list that survives compaction."""
    tool = Todo()
    tool.restore(context.log.state.active(Reply))
    return Capability(tools=[tool], pinned={PinnedSection.TODO: tool.pinned_text})
