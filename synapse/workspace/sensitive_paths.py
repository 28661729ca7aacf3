"""One walk through the workspace, for the files that the boundary knows only by name."""

import asyncio
import os
from pathlib import Path

from synapse.core.frozen import Frozen
from synapse.policy.boundary import Boundary, Zone, is_secret_name
from synapse.workspace.files import real, walk


class SensitivePaths(Frozen):
    secrets: frozenset[Path]
    """Real paths, so the target of a link that is named like a secret too."""
    repositories: frozenset[Path]
    """Every entry that is named `.git`."""
    protected: frozenset[Path]
    """The outermost entries that a protecting glob names, and what the links among them lead to."""


class SensitivePathScan:
    """Taken once, before the agent's first call, so that no later name or link can sway it."""

    def __init__(self, boundary: Boundary) -> None:
        self.boundary = boundary
        self._first: asyncio.Task[SensitivePaths] | None = None

    async def first(self) -> SensitivePaths:
        self._first = self._first or asyncio.create_task(self._settle())
        return await asyncio.shield(self._first)

    async def now(self) -> SensitivePaths:
        return await asyncio.to_thread(self._take)

    async def _settle(self) -> SensitivePaths:
        findings = await self.now()
        self.boundary.linked_secrets.update(findings.secrets)
        self.boundary.linked_protected.update(findings.protected)
        return findings

    def _take(self) -> SensitivePaths:
        boundary = self.boundary
        secrets, repositories, protected = set[Path](), set[Path](), set[Path]()
        for entry in walk(boundary.roots, closed=boundary.hidden):
            if entry.name == ".git":
                repositories.add(Path(entry.path))
            elif is_secret_name(entry.name) and os.path.isfile(entry.path):
                is_secret = boundary.zone(Path(entry.path)) is Zone.SECRET
                secrets |= {real(entry.path)} if is_secret else set()
            if boundary.protected_globs and boundary.protects(path := Path(entry.path)):
                protected |= {path} if protected.isdisjoint(path.parents) else set()
                protected |= (
                    {real(path)} if entry.is_symlink() and boundary.is_open(real(path)) else set()
                )
        inside = {path for path in secrets if boundary.zone(path) not in (Zone.OUTSIDE, Zone.GIT)}
        return SensitivePaths(frozenset(inside), frozenset(repositories), frozenset(protected))
