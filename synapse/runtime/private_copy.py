"""`--dry-run`: the same site, moved into a private copy of the workspace."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from synapse.policy import paths
from synapse.policy.boundary import Boundary
from synapse.policy.rules import READERS, WRITERS, Rule, Rules
from synapse.runtime.workspace import Workspace, open_gits
from synapse.workspace.copy import WorkspaceCopy
from synapse.workspace.scan import scan
from synapse.workspace.sensitive_paths import SensitivePathScan


def prefix_in(folder: Path) -> Path:
    """It is dropped from all that is shown, which turns a path in the copy into its original."""
    return folder / "private" / "copy"


async def copied(workspace: Workspace, left_out: Sequence[str] = ()) -> Workspace:
    """To its policy the real workspace lies outside, so no file tool can reach that."""
    copy, found = (
        WorkspaceCopy(prefix_in(workspace.folder), workspace.config.roots),
        await workspace.path_scan.first(),
    )
    ignored = {
        root / name
        for root, git in workspace.gits.items()
        for name in (await scan(git, workspace.exempt)).ignored
    }
    guarded = (*found.secrets, *found.repositories)
    await asyncio.to_thread(copy.make, ignored, workspace.boundary.hidden, guarded, tuple(left_out))
    roots = tuple(map(copy.path_for, workspace.config.roots))
    env = replace(workspace.env, cwd=copy.path_for(workspace.env.cwd))
    boundary, rules = _moved(workspace.boundary, copy), workspace.config.rules
    rules = Rules(*(_rules(each, copy) for each in (rules.deny, rules.ask, rules.allow)))
    return replace(
        workspace,
        env=env,
        config=replace(workspace.config, roots=roots),
        policy=replace(workspace.policy, boundary=boundary, rules=rules, dry_run=True),
        gits=await open_gits(
            workspace.git.program, env, roots, workspace.folder / "private" / "copy-git"
        ),
        path_scan=SensitivePathScan(boundary),
        copy=copy,
        original=workspace,
    )


def _moved(boundary: Boundary, copy: WorkspaceCopy) -> Boundary:
    def each(found: Iterable[Path]) -> tuple[Path, ...]:
        return tuple(map(copy.path_for, found))

    def globs(found: Iterable[str]) -> tuple[str, ...]:
        return tuple(moved for glob in found for moved in paths.under(copy.prefix, glob))

    inside = [path for path in boundary.hidden if copy.path_for(path) != path]
    return replace(
        boundary,
        root=copy.path_for(boundary.root),
        added=each(boundary.added),
        protected=each((*boundary.protected, *copy.shared_paths)),
        protected_globs=globs(boundary.protected_globs),
        hidden=each(inside),
        git_dirs=each(boundary.git_dirs),
        opened=globs(boundary.opened),
        linked_secrets=set(each(boundary.linked_secrets)),
        linked_protected=set(each(boundary.linked_protected)),
    )


def _rules(rules: Iterable[Rule], copy: WorkspaceCopy) -> tuple[Rule, ...]:
    moved = []
    for rule in rules:
        if rule.pattern and rule.names(*READERS, *WRITERS):
            moved += [Rule(rule.tool, glob) for glob in paths.under(copy.prefix, rule.pattern)]
        else:
            moved.append(rule)
    return tuple(moved)
