"""Where commands and checks run. A sandbox that is needed is proved to work first."""

from contextlib import AsyncExitStack
from dataclasses import replace

from synapse.core.errors import Blocked, InvalidError
from synapse.core.events import Emit, Warned
from synapse.core.frozen import Frozen
from synapse.core.modes import Mode
from synapse.runtime.config import require_safe_workspace
from synapse.runtime.workspace import Workspace
from synapse.sandbox import environment
from synapse.sandbox.backends.host import Unconfined
from synapse.sandbox.confinement import Confinement
from synapse.sandbox.selection import select_sandbox
from synapse.sandbox.shell import Backend, ReadOnly, Sandbox
from synapse.workspace.location import find_program


class Backends(Frozen):
    """None where nothing may run."""

    commands: Backend | None = None
    checks: Backend | None = None
    sandbox: str | None = None
    confinement: Confinement | None = None
    read_only: Backend | None = None
    """For sub-agents that may not write. It is a sandbox in every mode."""


async def choose_backends(
    workspace: Workspace, secrets: list[str], emit: Emit, stack: AsyncExitStack
) -> Backends:
    """`secrets` are the providers' keys, which no command is given."""
    config = workspace.config
    has_tools = any(plugin.manifest.tools for plugin in config.extensions.plugins)
    profile = config.extensions.profile
    has_tools |= profile.has_tool("browser_task") or profile.name == "browser"
    is_needed = config.runs_unasked or has_tools or not workspace.policy.forbids("shell")
    if not (is_needed or (config.is_confined and config.settings.mcp)):
        return Backends()
    if not config.is_sandboxed:
        unconfined, read_only = (
            _unconfined(workspace, secrets),
            await _for_readers(workspace, emit, stack),
        )
        return Backends(unconfined, unconfined, read_only=read_only)
    confinement = _confinement(workspace, emit, stack)
    # In `ask`, checks that only the repository asked for cannot write until something is approved.
    confinement.may_write = config.is_confined or config.has_own_checks
    try:
        name, sandbox = await _sandbox(workspace, confinement, emit, stack)
    except Blocked as failure:
        if is_needed and (config.mode is Mode.AUTO or config.runs_unasked):
            raise
        if is_needed:
            emit(Warned(f"This run has no shell. {failure.message}"))
        return Backends()
    commands = sandbox if config.is_confined else _unconfined(workspace, secrets)
    return Backends(
        commands, sandbox, name, confinement, ReadOnly(sandbox, confinement.refused_hosts)
    )


async def _for_readers(workspace: Workspace, emit: Emit, stack: AsyncExitStack) -> Backend | None:
    if not any(profile.read_only for profile in workspace.config.extensions.subagent_profiles):
        return None
    try:
        require_safe_workspace(workspace.env, replace(workspace.config, read_only=True))
        confinement = _confinement(workspace, emit, stack)
        _, sandbox = await _sandbox(workspace, confinement, emit, stack)
    except (Blocked, InvalidError) as failure:
        emit(Warned(f"Read-only agents have no shell in this run. {failure.message}"))
        return None
    return ReadOnly(sandbox, confinement.refused_hosts)


def _unconfined(workspace: Workspace, secrets: list[str]) -> Unconfined:
    bash = find_program("bash", workspace.env, workspace.boundary.roots)
    if bash is None:
        raise InvalidError("no_bash", "Synapse runs commands with bash, and there is none on PATH.")
    return Unconfined(
        bash, workspace.env.cwd, environment.for_host(workspace.env.variables, secrets)
    )


def _confinement(workspace: Workspace, emit: Emit, stack: AsyncExitStack) -> Confinement:
    proxy, env = None, workspace.env.variables
    if workspace.config.hosts:
        from synapse.network.proxy import Proxy

        proxy = Proxy(workspace.egress)
        stack.push_async_callback(proxy.aclose)
    for name in workspace.config.variables:
        if name not in env:
            emit(Warned(f"--env {name}: that variable is not set."))
    passed = {name: env[name] for name in workspace.config.variables if name in env}
    real, shared = workspace.original_workspace, not workspace.config.is_confined
    copy = (workspace.copy, workspace.path_scan) if workspace.copy else None
    return Confinement(real.env, real.path_scan, real.gits, proxy, passed, shared=shared, copy=copy)


async def _sandbox(
    workspace: Workspace, confinement: Confinement, emit: Emit, stack: AsyncExitStack
) -> tuple[str, Sandbox]:
    folder = workspace.folder / "private" / "mounts"
    return await select_sandbox(workspace.config.backend, confinement, folder, emit, stack)
