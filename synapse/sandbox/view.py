"""The workspace as every sandbox of a run sees it, whichever backend builds that sandbox."""

import os
from pathlib import Path

from synapse.policy.boundary import Boundary
from synapse.sandbox import git_config
from synapse.sandbox.mounts import Mount, workspace_mounts
from synapse.sandbox.tripwire import Tripwire
from synapse.workspace.files import real
from synapse.workspace.git import Git
from synapse.workspace.survey import Findings, Survey


class View:
    def __init__(self, boundary: Boundary, git: Git, survey: Survey, *, shared: bool) -> None:
        """`shared` says that approved commands change the tree too, from outside any sandbox."""
        self.boundary = boundary
        self._git = git
        self._survey = survey
        self._shared = shared
        self._mounts: list[Mount] = []
        self._tripwire: Tripwire | None = None

    async def mounts(self) -> list[Mount]:
        first = await self._survey.first()
        if self._shared or self._tripwire is None:
            found = await self._survey.now() if self._shared else first
            self._tripwire = Tripwire(self.boundary.roots, found.repositories)
            self._mounts = await self._plan(found, first.secrets)
        return self._mounts

    async def sweep(self, *, deep: bool) -> list[str]:
        """Undo what commands did that mounts cannot prevent, and say what that was."""
        if self._tripwire is None or not self.boundary.writable:
            return []
        return self._tripwire.sweep((await self._survey.now()).repositories if deep else ())

    async def _plan(self, found: Findings, secrets: frozenset[Path]) -> list[Mount]:
        nested = {path for path in found.repositories if not path.is_symlink()}
        # git on the host enters a submodule's folder as soon as a `.git` appears in it.
        vacant = {path for path in await self._git.submodules() if _is_vacant(path)}
        protected = {path for path in map(real, found.protected) if self.boundary.is_open(path)}
        masked = {path for path in secrets if os.path.isfile(path) and real(path) == path}
        configs = await git_config.masks(self._git, {*self.boundary.git_dirs, *nested})
        return workspace_mounts(self.boundary, nested | vacant | protected, masked) + configs


def _is_vacant(folder: Path) -> bool:
    return real(folder) == folder and folder.is_dir() and not os.path.lexists(folder / ".git")
