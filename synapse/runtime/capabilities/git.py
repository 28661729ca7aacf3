"""The `git` tool."""

from synapse.runtime.capability import Capability
from synapse.runtime.context import AgentContext
from synapse.tools.git import RunGit


def git(agent: AgentContext) -> Capability:
    """Let the model see the status, diffs and the log, and commit."""
    workspace = agent.workspace
    tool = RunGit(
        agent.files, workspace.git, workspace.path_scan, agent.run.tracker, agent.env.variables
    )
    return Capability(tools=[tool])
