"""The `git` tool."""

from synapse.runtime.capability import Capability
from synapse.runtime.context import AgentContext
from synapse.tools.git import RunGit


def git(context: AgentContext) -> Capability:
    """Let the model see the status, diffs and the log, and commit."""
    workspace = context.workspace
    tool = RunGit(
        context.files,
        workspace.git,
        workspace.path_scan,
        context.run.tracker,
        context.env.variables,
    )
    return Capability(tools=[tool])
