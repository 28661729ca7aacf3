"""`--protect`: a run that changed a protected path is not verified, whatever its checks say.

The sandbox shows those paths read-only. This catches the rest: new files that match, links, and
commands on the host.
"""

import asyncio
import os
from dataclasses import replace
from pathlib import Path

from synapse.core.errors import Unverified
from synapse.core.text import some
from synapse.session.log import SessionLog
from synapse.session.records import ProtectedRecord
from synapse.workspace.files import path_of, walk
from synapse.workspace.scan import version_of
from synapse.workspace.sensitive_paths import SensitivePaths, SensitivePathScan

_CACHES = frozenset({"__pycache__", ".pytest_cache"})


class Protection:
    def __init__(self, path_scan: SensitivePathScan, log: SessionLog, *, on_host: bool) -> None:
        """On the host, tools write their caches where they like, and nothing is promised."""
        self._path_scan = path_scan
        self._log = log
        self._ignored = _CACHES if on_host else frozenset()
        self._before: dict[str, str | None] | None = None
        self._owed = log.state.latest(ProtectedRecord) or ProtectedRecord({})
        """What an earlier run changed, or may have. Resuming must not make that the norm."""

    async def begin(self) -> None:
        boundary, owed = self._path_scan.boundary, self._owed
        if self._before is None and (boundary.protected_globs or owed.states):
            states = await asyncio.to_thread(self._states, await self._path_scan.first())
            earlier = replace(boundary, protected_globs=owed.globs, linked_protected=set())
            absent = [name for name in states if earlier.protects(path_of(boundary.root, name))]
            self._before = states | dict.fromkeys(absent) | owed.states
            self._log.write(ProtectedRecord(self._before, boundary.protected_globs))

    async def verify(self, *, last: bool = False) -> None:
        """The `last` logs what is still owed, so that the user may change the rest meanwhile."""
        changed = await self._changed()
        if last and self._before is not None:
            self._log.write(ProtectedRecord(changed))
        if changed:
            raise Unverified(
                "protected_changed",
                f"The run changed protected paths: {some(sorted(changed))}.",
                hint="Review or undo those changes. No check counts while they stand.",
            )

    async def _changed(self) -> dict[str, str | None]:
        """With the state that each should have."""
        if self._owed.states or self._owed.globs:
            await self.begin()
        if (before := self._before) is None:
            return {}
        after = await asyncio.to_thread(self._states, await self._path_scan.now())
        return {n: before.get(n) for n in {*before, *after} if before.get(n) != after.get(n)}

    def _states(self, found: SensitivePaths) -> dict[str, str | None]:
        boundary = self._path_scan.boundary
        folders = [path for path in found.protected if not path.is_symlink()]
        below = (Path(entry.path) for entry in walk(folders, closed=boundary.hidden))
        owed = (path_of(boundary.root, name) for name in self._owed.states)
        return {
            os.path.relpath(path, boundary.root): _state(path)
            for path in {*found.protected, *below, *owed}
            if self._ignored.isdisjoint(path.parts)
        }


def _state(path: Path) -> str | None:
    version = version_of(path, "sha256")
    return version and f"{version.mode:o} {version.blob}"
