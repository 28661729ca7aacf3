"""The `shell` tool."""

import shlex
from pathlib import Path

from synapse.policy.boundary import is_secret_name
from synapse.runtime.capability import Capability
from synapse.runtime.context import AgentContext
from synapse.sandbox.toolchains import SYSTEM_FOLDERS
from synapse.tools.shell import RunCommand
from synapse.workspace.files import is_within


def shell(context: AgentContext) -> Capability:
    """Let the model run commands."""
    tool = RunCommand(context.shells.commands, context.outputs, context.jobs)
    return Capability(tools=[tool], hidden_tools=unusable_command_tools(context, [tool.name]))


def unusable_command_tools(context: AgentContext, names: list[str]) -> list[str]:
    """Return the names of some tools that run commands, if there is no shell to run them in."""
    return [] if context.shells.can_run_commands else names


def shell_can_read(context: AgentContext, path: Path) -> bool:
    """Say whether the model may be sent to its shell for a path outside the workspace."""
    policy = context.policy
    if is_secret_name(path.name) or is_within(path, policy.boundary.hidden):
        return False
    if policy.restricts_reading(path):
        return False
    if not context.authority.could_run(shlex.join(["cat", str(path)])):
        return False
    if not policy.sandboxes_commands:
        return True
    backends = context.run.shells.backends
    folders = list(SYSTEM_FOLDERS)
    if backends.confinement and backends.sandbox != "docker":  # An image has its own toolchains.
        folders += backends.confinement.toolchains
    return is_within(path, folders)
