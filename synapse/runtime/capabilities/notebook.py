"""The `edit_notebook` tool."""

from synapse.runtime.capability import Capability
from synapse.runtime.context import AgentContext


def notebook(agent: AgentContext) -> Capability:
    """Let the model edit the cells of Jupyter notebooks, if its profile asks for that."""
    if not agent.has_tool("edit_notebook"):
        return Capability()
    from synapse.tools.notebook import EditNotebook

    tool = EditNotebook(agent.files)
    return Capability(tools=[tool], unavailable=(tool.name,) if agent.config.read_only else ())
