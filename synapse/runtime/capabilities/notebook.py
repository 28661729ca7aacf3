"""The `edit_notebook` tool."""

from synapse.runtime.capability import Capability
from synapse.runtime.context import AgentContext


def notebook(context: AgentContext) -> Capability:
    """Let the model edit the cells of Jupyter notebooks, if its profile asks for that."""
    if not context.has_tool("edit_notebook"):
        return Capability()
    from synapse.tools.notebook import EditNotebook

    tool = EditNotebook(context.files)
    return Capability(tools=[tool], hidden_tools=(tool.name,) if context.config.read_only else ())
