"""Where a run works: its workspace, its boundary, and the shells that it may use."""

import shutil
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from synapse.config import project
from synapse.config.host import Host
from synapse.core.errors import InvalidError
from synapse.core.modes import Mode
from synapse.core.redaction import Redactor
from synapse.policy.boundary import Boundary
from synapse.policy.decisions import Policy
from synapse.policy.rules import READERS
from synapse.runtime.terms import Terms
from synapse.sandbox import environment
from synapse.sandbox.bubblewrap import Bubblewrap
from synapse.sandbox.host import Unconfined
from synapse.sandbox.shell import Backend
from synapse.sandbox.view import View
from synapse.store.files import make_private_folder
from synapse.store.outputs import Outputs
from synapse.workspace.files import real
from synapse.workspace.git import Git
from synapse.workspace.location import find_program, installation
from synapse.workspace.survey import Survey


@dataclass(frozen=True)
class Site:
    host: Host
    terms: Terms
    policy: Policy
    git: Git
    survey: Survey
    outputs: Outputs

    @property
    def boundary(self) -> Boundary:
        return self.policy.boundary


@dataclass(frozen=True)
class Backends:
    """None where nothing may run."""

    commands: Backend | None
    checks: Backend | None
    sandbox: str | None


async def open_site(
    host: Host, terms: Terms, folder: Path, redact: Redactor, stack: AsyncExitStack
) -> Site:
    """Prepare the workspace, with `folder` for the run's own files."""
    git = Git(host, terms.root, folder / "git")
    outputs = Outputs(folder / "output", redact)
    make_private_folder(outputs.folder)
    stack.callback(_tidy, folder)
    await git.prepare()
    boundary = replace(_boundary(host, terms, git), readable=(outputs.folder,))
    policy = Policy(terms.mode, boundary, terms.rules)
    return Site(host, terms, policy, git, Survey(boundary), outputs)


def _boundary(host: Host, terms: Terms, git: Git) -> Boundary:
    root = terms.root
    git_dirs = {real(root / ".git")}
    if git.repository:
        git_dirs |= {git.repository.git_dir, git.repository.common_dir}
    protected = {real(root / ".synapse"), real(root / project.FILE), *installation()}
    return Boundary(
        root,
        writable=not terms.read_only,
        protected=tuple(path for path in protected if root in path.parents),
        protected_globs=terms.protect,
        hidden=(host.data_dir, *([host.home] if root in host.home.parents else [])),
        # A `.git` link in a downloaded tree must not mount whatever it points at.
        git_dirs=tuple(path for path in git_dirs if git.repository or root in path.parents),
        opened=tuple(r.pattern for r in terms.rules.allow if r.pattern and r.tool in READERS),
    )


async def choose_backends(site: Site, secrets: list[str]) -> Backends:
    """Where commands and checks run. A sandbox that is needed is proved to work first."""
    mode, has_shell = site.terms.mode, not site.policy.forbids("shell")
    if not (has_shell or site.terms.checks):
        return Backends(None, None, None)
    bash = find_program("bash", site.host, site.boundary.root)
    if bash is None:
        raise InvalidError("no_bash", "Synapse runs commands with bash, and there is none on PATH.")
    unconfined = Unconfined(bash, site.host.cwd, environment.for_host(site.host.env, secrets))
    if mode is Mode.FULL_ACCESS or (mode is Mode.ASK and not site.terms.checks):
        return Backends(unconfined, unconfined, None)
    view = View(site.boundary, site.git, site.survey, shared=mode is Mode.ASK)
    sandbox = Bubblewrap(site.host, view, bash)
    await sandbox.probe()
    return Backends(sandbox if mode is Mode.AUTO else unconfined, sandbox, sandbox.name)


def _tidy(folder: Path) -> None:
    """Leave only saved output, which the session log refers to."""
    shutil.rmtree(folder / "git", ignore_errors=True)
    with suppress(OSError):
        (folder / "output").rmdir()
        folder.rmdir()
