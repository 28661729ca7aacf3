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


async def copied(site: Workspace, left_out: Sequence[str] = ()) -> Workspace:
    """To its policy the real workspace lies outside, so no file tool can reach that."""
    copy, found = WorkspaceCopy(prefix_in(site.folder), site.terms.roots), await site.survey.first()
    ignored = {
        root / name
        for root, git in site.gits.items()
        for name in (await scan(git, site.exempt)).ignored
    }
    guarded = (*found.secrets, *found.repositories)
    await asyncio.to_thread(copy.make, ignored, site.boundary.hidden, guarded, tuple(left_out))
    roots = tuple(map(copy.of, site.terms.roots))
    host = replace(site.host, cwd=copy.of(site.host.cwd))
    boundary, rules = _moved(site.boundary, copy), site.terms.rules
    rules = Rules(*(_rules(each, copy) for each in (rules.deny, rules.ask, rules.allow)))
    return replace(
        site,
        host=host,
        terms=replace(site.terms, roots=roots),
        policy=replace(site.policy, boundary=boundary, rules=rules, dry_run=True),
        gits=await open_gits(site.git.program, host, roots, site.folder / "private" / "copy-git"),
        survey=SensitivePathScan(boundary),
        copy=copy,
        original=site,
    )


def _moved(boundary: Boundary, copy: WorkspaceCopy) -> Boundary:
    def each(found: Iterable[Path]) -> tuple[Path, ...]:
        return tuple(map(copy.of, found))

    def globs(found: Iterable[str]) -> tuple[str, ...]:
        return tuple(moved for glob in found for moved in paths.under(copy.prefix, glob))

    inside = [path for path in boundary.hidden if copy.of(path) != path]
    return replace(
        boundary,
        root=copy.of(boundary.root),
        added=each(boundary.added),
        protected=each((*boundary.protected, *copy.lent)),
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
