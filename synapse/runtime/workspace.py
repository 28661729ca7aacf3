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
    env: ProcessEnv
    config: RunConfig
    folder: Path
    """For the run's own files. What is under `private` goes with the run."""
    policy: Policy
    gits: Mapping[Path, Git]
    """One for each root."""
    path_scan: SensitivePathScan
    egress: EgressFilter
    outputs: Outputs
    copy: WorkspaceCopy | None = None
    original: "Workspace | None" = None
    """In a dry run, every path above lies in `copy`, and this is the site that was copied."""

    @property
    def original_workspace(self) -> "Workspace":
        """Itself, or in a dry run the site that was copied."""
        return self.original or self

    @property
    def boundary(self) -> Boundary:
        return self.policy.boundary

    @property
    def exempt(self) -> Exempt:
        return Exempt(self.boundary.hidden, self.env.streams)

    @property
    def git(self) -> Git:
        return self.gits[self.config.root]

    def for_child(self, profile: Profile, limits: Limits, handle: str) -> "Workspace":
        """The same place. Of all that a profile says, only `read_only` touches authority."""
        read_only = self.config.read_only or profile.read_only
        extensions = replace(self.config.extensions, profile=profile)
        config = replace(
            self.config, checks=tuple(profile.checks), limits=limits, extensions=extensions
        )
        return replace(
            self,
            config=replace(config, read_only=read_only),
            policy=replace(self.policy, boundary=replace(self.boundary, writable=not read_only)),
            outputs=Outputs(self.outputs.folder, self.outputs.redact, f"running-{handle}"),
            original=self.original and self.original.for_child(profile, limits, handle),
        )


async def open_workspace(
    env: ProcessEnv,
    config: RunConfig,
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
        find_git(env, config.roots), env, config.roots, folder / "private" / "git"
    )
    trusted = [p for git in gits.values() if config.is_sandboxed for p in await trusted_by_git(git)]
    boundary = replace(_boundary(env, config, gits, trusted), readable=(outputs.folder,))
    boundary = replace(
        boundary,
        skills=(*skills.user_skill_folders(env, boundary), *config.extensions.plugin_folders),
    )
    policy = config.policy(env, boundary)
    egress = EgressFilter(env, config.hosts, audit)
    return Workspace(
        env, config, folder, policy, gits, SensitivePathScan(boundary), egress, outputs
    )


async def open_gits(
    program: Path, env: ProcessEnv, roots: Sequence[Path], folder: Path
) -> dict[Path, Git]:
    return {
        root: await Git(program, env, root, folder / str(number)).prepare()
        for number, root in enumerate(roots)
    }


def _boundary(
    env: ProcessEnv, config: RunConfig, gits: Mapping[Path, Git], trusted: list[Path]
) -> Boundary:
    def inside(*paths: Path) -> tuple[Path, ...]:
        return tuple({path for path in paths if not set(path.parents).isdisjoint(config.roots)})

    repositories = [git.repository for git in gits.values() if git.repository]
    settings = [
        real(root / name) for root in config.roots for name in (project.FILE.parent, project.FILE)
    ]
    return Boundary(
        config.root,
        writable=not config.read_only,
        added=config.roots[1:],
        protected=inside(*settings, *trusted, *installation()),
        protected_globs=(
            *config.protect,
            *(_behind_links(g, root) for g in config.protect for root in config.roots),
        ),
        hidden=(env.data_dir, *inside(env.home)),
        git_dirs=(
            # A `.git` link in a downloaded tree must not mount whatever it points at.
            *inside(*(real(root / ".git") for root in config.roots)),
            *(path for found in repositories for path in _git_paths(found, config.roots)),
        ),
        opened=tuple(r.pattern for r in config.rules.allow if r.pattern and r.tool in READERS),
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
