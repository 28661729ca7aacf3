"""Where a run works: its workspace, its boundary, and the shells that it may use."""

import shutil
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from synapse.config.host import Host
from synapse.core.errors import InvalidError
from synapse.core.modes import Mode
from synapse.core.redaction import Redactor
from synapse.policy.boundary import Boundary
from synapse.runtime.options import RunOptions
from synapse.sandbox import environment
from synapse.sandbox.bubblewrap import Bubblewrap
from synapse.sandbox.host import Unconfined
from synapse.sandbox.shell import Backend
from synapse.store.files import make_private_folder
from synapse.store.outputs import Outputs
from synapse.workspace.files import real
from synapse.workspace.git import Git
from synapse.workspace.location import find_program, installation


@dataclass(frozen=True)
class Site:
    host: Host
    boundary: Boundary
    git: Git
    outputs: Outputs


@dataclass(frozen=True)
class Backends:
    commands: Backend
    checks: Backend
    sandbox: str | None


def refuse_unfit_workspace(host: Host, root: Path, mode: Mode) -> None:
    if mode is Mode.AUTO and root in (root.parent, host.home):
        raise InvalidError(
            "workspace",
            f"The workspace would be {root}, which leaves a sandbox nothing to protect.",
            hint="Run in the project's own directory, or name it with -C.",
        )
    if root.is_relative_to(host.data_dir):
        raise InvalidError(
            "workspace",
            f"The workspace {root} lies in the data directory, which the agent may not see.",
            hint="Set SYNAPSE_DATA_DIR to another directory.",
        )


async def open_site(
    host: Host, root: Path, folder: Path, read_only: bool, redact: Redactor, stack: AsyncExitStack
) -> Site:
    """Prepare the workspace at `root`, with `folder` for the run's own files."""
    git = Git(host, root, folder / "git")
    outputs = Outputs(folder / "output", redact)
    make_private_folder(outputs.folder)
    stack.callback(_tidy, folder)
    await git.prepare()
    git_dirs = {real(root / ".git")}
    if git.repository:
        git_dirs |= {git.repository.git_dir, git.repository.common_dir}
    protected = {real(root / ".synapse"), *installation()}
    boundary = Boundary(
        root,
        writable=not read_only,
        protected=tuple(path for path in protected if root in path.parents),
        hidden=(host.data_dir, *([host.home] if root in host.home.parents else [])),
        readable=(outputs.folder,),
        # A `.git` link in a downloaded tree must not mount whatever it points at.
        git_dirs=tuple(path for path in git_dirs if git.repository or root in path.parents),
    )
    return Site(host, boundary, git, outputs)


async def choose_backends(
    site: Site, options: RunOptions, mode: Mode, secrets: list[str]
) -> Backends:
    """Where commands and checks run. A sandbox that is needed is proved to work first."""
    bash = find_program("bash", site.host, site.boundary.root)
    if bash is None:
        raise InvalidError("no_bash", "Synapse runs commands with bash, and there is none on PATH.")
    unconfined = Unconfined(bash, site.host.cwd, environment.for_host(site.host.env, secrets))
    if mode is Mode.FULL_ACCESS or (mode is Mode.ASK and not options.checks):
        return Backends(unconfined, unconfined, None)
    sandbox = Bubblewrap(site.host, site.boundary, site.git, bash)
    await sandbox.probe()
    return Backends(sandbox if mode is Mode.AUTO else unconfined, sandbox, sandbox.name)


def _tidy(folder: Path) -> None:
    """Leave only saved output, which the session log refers to."""
    shutil.rmtree(folder / "git", ignore_errors=True)
    with suppress(OSError):
        (folder / "output").rmdir()
        folder.rmdir()
