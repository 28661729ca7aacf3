"""Where a run works: its workspace, its boundary, and its gate to the network."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from pathlib import Path

from synapse.agent.limits import Limits
from synapse.config import project
from synapse.config.process_env import ProcessEnv
from synapse.core.frozen import Frozen
from synapse.core.redaction import Redactor
from synapse.delegation.profile import Profile
from synapse.memory import skills
from synapse.network.egress import EgressFilter
from synapse.policy.boundary import Boundary
from synapse.policy.decisions import Policy
from synapse.policy.rules import READERS
from synapse.runtime.config import RunConfig
from synapse.store.audit import Recorder
from synapse.store.files import make_private_folder, remove_tree
from synapse.store.outputs import Outputs
from synapse.workspace.copy import WorkspaceCopy
from synapse.workspace.files import real
from synapse.workspace.git import Git, Repository
from synapse.workspace.git_programs import trusted_by_git
from synapse.workspace.location import find_git, installation
from synapse.workspace.scan import Exempt
from synapse.workspace.sensitive_paths import SensitivePathScan

_GIT_PARTS = (
    *("HEAD", "config", "config.worktree", "index", "objects", "refs", "packed-refs", "reftable"),
    *("info", "logs", "modules", "shallow"),
)


class Workspace(Frozen):
    host: ProcessEnv
    terms: RunConfig
    folder: Path
    """For the run's own files. What is under `private` goes with the run."""
    policy: Policy
    gits: Mapping[Path, Git]
    """One for each root."""
    survey: SensitivePathScan
    gate: EgressFilter
    outputs: Outputs
    copy: WorkspaceCopy | None = None
    original: "Workspace | None" = None
    """In a dry run, every path above lies in `copy`, and this is the site that was copied."""

    @property
    def users_own(self) -> "Workspace":
        """Itself, or in a dry run the site that was copied."""
        return self.original or self

    @property
    def boundary(self) -> Boundary:
        return self.policy.boundary

    @property
    def exempt(self) -> Exempt:
        return Exempt(self.boundary.hidden, self.host.streams)

    @property
    def git(self) -> Git:
        return self.gits[self.terms.root]

    def for_child(self, profile: Profile, caps: Limits, handle: str) -> "Workspace":
        """The same place. Of all that a profile says, only `read_only` touches authority."""
        read_only = self.terms.read_only or profile.read_only
        extensions = replace(self.terms.extensions, profile=profile)
        terms = replace(self.terms, checks=tuple(profile.checks), caps=caps, extensions=extensions)
        return replace(
            self,
            terms=replace(terms, read_only=read_only),
            policy=replace(self.policy, boundary=replace(self.boundary, writable=not read_only)),
            outputs=Outputs(self.outputs.folder, self.outputs.redact, f"running-{handle}"),
            original=self.original and self.original.for_child(profile, caps, handle),
        )


async def open_workspace(
    host: ProcessEnv,
    terms: RunConfig,
    folder: Path,
    redact: Redactor,
    audit: Recorder,
    stack: AsyncExitStack,
) -> Workspace:
    outputs = Outputs(folder / "output", redact)
    remove_tree(folder / "private")  # A killed run's.
    make_private_folder(outputs.folder)
    stack.callback(_tidy, folder)
    gits = await open_gits(
        find_git(host, terms.roots), host, terms.roots, folder / "private" / "git"
    )
    trusted = [p for git in gits.values() if terms.is_sandboxed for p in await trusted_by_git(git)]
    boundary = replace(_boundary(host, terms, gits, trusted), readable=(outputs.folder,))
    boundary = replace(
        boundary, skills=(*skills.user_skill_folders(host, boundary), *terms.extensions.folders)
    )
    policy = terms.policy(host, boundary)
    gate = EgressFilter(host, terms.hosts, audit)
    return Workspace(host, terms, folder, policy, gits, SensitivePathScan(boundary), gate, outputs)


async def open_gits(
    program: Path, host: ProcessEnv, roots: Sequence[Path], folder: Path
) -> dict[Path, Git]:
    return {
        root: await Git(program, host, root, folder / str(number)).prepare()
        for number, root in enumerate(roots)
    }


def _boundary(
    host: ProcessEnv, terms: RunConfig, gits: Mapping[Path, Git], trusted: list[Path]
) -> Boundary:
    def inside(*paths: Path) -> tuple[Path, ...]:
        return tuple({path for path in paths if not set(path.parents).isdisjoint(terms.roots)})

    repositories = [git.repository for git in gits.values() if git.repository]
    settings = [
        real(root / name) for root in terms.roots for name in (project.FILE.parent, project.FILE)
    ]
    return Boundary(
        terms.root,
        writable=not terms.read_only,
        added=terms.roots[1:],
        protected=inside(*settings, *trusted, *installation()),
        protected_globs=(
            *terms.protect,
            *(_behind_links(g, root) for g in terms.protect for root in terms.roots),
        ),
        hidden=(host.data_dir, *inside(host.home)),
        git_dirs=(
            # A `.git` link in a downloaded tree must not mount whatever it points at.
            *inside(*(real(root / ".git") for root in terms.roots)),
            *(path for found in repositories for path in _git_paths(found, terms.roots)),
        ),
        opened=tuple(r.pattern for r in terms.rules.allow if r.pattern and r.tool in READERS),
    )


def _git_paths(repository: Repository, roots: tuple[Path, ...]) -> list[Path]:
    """Outside the workspace only git's own files count: a bare clone holds other worktrees too."""
    common = repository.common_dir
    is_inside = any(map(common.is_relative_to, roots))
    paths = [common] if is_inside else [common / name for name in _GIT_PARTS]
    with suppress(OSError):
        borrowed = os.fsdecode((common / "objects" / "info" / "alternates").read_bytes())
        paths += [
            real(common / "objects" / line) for line in borrowed.splitlines() if line[:1] not in "#"
        ]
    return paths if repository.git_dir == common else [*paths, repository.git_dir]


def _behind_links(glob: str, root: Path) -> str:
    """`tests/*.py` as `src/tests/*.py`, if `tests` is a link."""
    folder, rest = re.match(r"((?:[^*?[{\\]*/)?)(.*)", glob, re.DOTALL).groups()  # type: ignore[union-attr]
    target = real(root / folder)
    is_moved = target != root / folder and target.is_relative_to(root)
    return f"./{target.relative_to(root)}/{rest}" if is_moved else glob


def _tidy(folder: Path) -> None:
    """Leave only saved output, which the session log refers to."""
    remove_tree(folder / "private")
    with suppress(OSError):
        (folder / "output").rmdir()
        folder.rmdir()
