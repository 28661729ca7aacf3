"""The tools that read, write and search files."""

from synapse.runtime.capability import Capability
from synapse.runtime.context import AgentContext
from synapse.tools.read import ReadFile
from synapse.tools.search import Glob, Grep
from synapse.tools.write import EditFile, WriteFile


def files(agent: AgentContext) -> Capability:
    """Let the model read and search files and, unless it is read-only, change them."""
    gits = agent.workspace.gits
    return Capability(
        tools=[
            ReadFile(agent.files),
            WriteFile(agent.files),
            EditFile(agent.files),
            Glob(agent.files, gits),
            Grep(agent.files, gits),
        ],
        unavailable=(WriteFile.name, EditFile.name) if agent.config.read_only else (),
    )
