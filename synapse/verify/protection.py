"""`--protect`: a run that changed a protected path is not verified, whatever its checks say.

The sandbox shows those paths read-only. This catches the rest: new files that match, links, and
commands on the host.
"""

import asyncio
import hashlib
import os
from pathlib import Path

from synapse.core.errors import Unverified
from synapse.core.text import one_line
from synapse.workspace.files import open_file
from synapse.workspace.survey import Findings, Survey, walk

_MAX_NAMED = 5
_CACHES = frozenset({"__pycache__", ".pytest_cache"})


class Protection:
    def __init__(self, survey: Survey, *, on_host: bool) -> None:
        """On the host, tools write their caches where they like, and nothing is promised."""
        self._survey = survey
        self._ignored = _CACHES if on_host else frozenset()
        self._before: dict[Path, object] | None = None

    async def begin(self) -> None:
        if self._before is None and self._survey.boundary.protected_globs:
            self._before = await asyncio.to_thread(self._states, await self._survey.first())

    async def verify(self) -> None:
        if (before := self._before) is None:
            return
        after = await asyncio.to_thread(self._states, await self._survey.now())
        if changed := sorted(p for p in {*before, *after} if before.get(p) != after.get(p)):
            root = f"{self._survey.boundary.root}/"
            names = [one_line(str(path).removeprefix(root)) for path in changed[:_MAX_NAMED]]
            names += [f"and {len(changed) - _MAX_NAMED:,} more"] if changed[_MAX_NAMED:] else []
            raise Unverified(
                "protected_changed",
                f"The run changed protected paths: {', '.join(names)}.",
                hint="Review or undo those changes. No check counts while they stand.",
            )

    def _states(self, found: Findings) -> dict[Path, object]:
        folders = [path for path in found.protected if not path.is_symlink()]
        below = (Path(entry.path) for entry in walk(folders, closed=self._survey.boundary.hidden))
        paths = {*found.protected, *below}
        return {path: _state(path) for path in paths if self._ignored.isdisjoint(path.parts)}


def _state(path: Path) -> object:
    try:
        mode = path.lstat().st_mode
        if path.is_symlink():
            return os.readlink(path)
        if not path.is_file():
            return mode
        with open_file(path) as file:
            return mode, hashlib.file_digest(file, "sha256").digest()
    except OSError as error:
        return error.strerror
