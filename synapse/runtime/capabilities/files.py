"""The tools that read, write and search files."""

from synapse.runtime.capability import Capability
from synapse.runtime.context import AgentContext
from synapse.tools.read import ReadFile
from synapse.tools.search import Glob, Grep
from synapse.tools.write import EditFile, WriteFile


def files(context: AgentContext) -> Capability:
    """Let the model read and search files and, unless it is read-only, change them."""
    gits = context.workspace.gits
    return Capability(
        tools=[
            ReadFile(context.files),
            WriteFile(context.files),
            EditFile(context.files),
            Glob(context.files, gits),
            Grep(context.files, gits),
        ],
        hidden_tools=(WriteFile.name, EditFile.name) if context.config.read_only else (),
    )
