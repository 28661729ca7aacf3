"""The `git` tool."""

import os
from functools import partial

from synapse.runtime.capability import Capability
from synapse.runtime.context import AgentContext, RunContext
from synapse.session.records import CommitRecord
from synapse.tools.git import RunGit
from synapse.workspace.git_actions import Commit


def git(context: AgentContext) -> Capability:
    """Let the model see the status, diffs and the log, and commit."""
    workspace = context.workspace
    tool = RunGit(
        context.files,
        workspace.git,
        workspace.path_scan,
        context.run.tracker,
        context.env.variables,
        on_commit=partial(_record_commit, context.run),
        held=context.run.held_commits,
    )
    return Capability(tools=[tool])


def _record_commit(run: RunContext, commit: Commit) -> None:
    root = os.path.relpath(commit.root, run.tracker.root)
    run.session.log.write(CommitRecord(root, commit.id, commit.names))
