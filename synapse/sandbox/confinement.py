"""What every sandbox of a run has in common, whichever backend builds it."""

import asyncio
import os
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from synapse.config.process_env import ProcessEnv
from synapse.policy.boundary import Boundary
from synapse.sandbox import environment, git_config
from synapse.sandbox.mounts import (
    Mount,
    from_copy,
    private_mounts,
    read_only,
    toolchain_masks,
    workspace_mounts,
)
from synapse.sandbox.supervised import INTERPRETER
from synapse.sandbox.toolchains import program_folders, toolchain_folders
from synapse.sandbox.tripwire import Tripwire
from synapse.workspace.copy import WorkspaceCopy
from synapse.workspace.files import real
from synapse.workspace.git import Git
from synapse.workspace.sensitive_paths import SensitivePaths, SensitivePathScan

if TYPE_CHECKING:
    from synapse.network.proxy import Proxy

_MAX_PROTECTED_MOUNTS = 500
"""Mounts are limited. A change to the protected paths past these still fails the run."""


class Confinement:
    def __init__(
        self,
        env: ProcessEnv,
        path_scan: SensitivePathScan,
        gits: Mapping[Path, Git],
        proxy: "Proxy | None",
        passed: Mapping[str, str],
        *,
        shared: bool,
        copy: tuple[WorkspaceCopy, SensitivePathScan] | None = None,
    ) -> None:
        """`shared` says that approved commands change the tree too, from outside any sandbox.

        With `copy`, and its own survey, commands see that in the workspace's place.
        """
        self._copy = copy[0] if copy else None
        self._written = copy[1] if copy else path_scan
        self.env = env
        self.boundary = boundary = path_scan.boundary
        self.proxy = proxy
        self.home = _private_home(env, boundary)
        self.variables = environment.for_sandbox(env.variables, str(self.home))
        # Toolchains are chosen now, before the model can move a link that points at one.
        self.toolchains = (
            toolchain_folders(env, boundary.roots, INTERPRETER)
            if sys.platform == "linux"
            else set()
        )
        self.given = dict(passed)
        """The variables that hold whatever an image says."""
        self._certificates: list[Mount] = []
        if proxy:
            self._reach_through(proxy)
        self.owner = _other_owner(boundary.root)
        self._path_scan = path_scan
        self._gits = gits
        self.shared = shared
        self._mounts: list[Mount] = []
        self._inodes: dict[Path, int | None] = {}
        self._version = 0
        self.may_write = True
        self._tripwire: Tripwire | None = None

    async def mounts(self, *, writable: bool = True) -> list[Mount]:
        """All but the system's own folders."""
        first = await self._path_scan.first()
        found = await self._path_scan.now() if self.shared else first
        if self.shared or self._tripwire is None:
            written = await self._written.first() if self._copy else found
            self._tripwire = Tripwire(self._written.boundary, written.repositories)
        self.version()
        if self.shared or not self._mounts:
            workspace = await self._workspace(found, first.secrets)
            watched = (*(mount.path for mount in workspace), self.boundary.root / ".synapse")
            self._inodes = {path: _inode(path) for path in watched}
            lent = [*program_folders(self.toolchains), *self.boundary.skills]
            self._mounts = [
                *private_mounts(self.home, self.toolchains),
                *self._certificates,
                *await asyncio.to_thread(toolchain_masks, lent),
                *(from_copy(workspace, self._copy) if self._copy else workspace),
            ]
        return self._mounts if writable else read_only(self._mounts)

    def version(self) -> int:
        """A file that the host replaces, as editors and `git config` do, loses its mount."""
        inodes = {path: _inode(path) for path in self._inodes}
        if inodes != self._inodes:
            self._inodes, self._mounts = inodes, []
            self._version += 1
        return self._version

    def admit(self, path: Path) -> None:
        """Synapse itself has made this protected folder, while no sandbox was running."""
        if self._tripwire:
            self._tripwire.admit(path)

    async def sweep(self, *, deep: bool) -> list[str]:
        """Undo what commands did that mounts cannot prevent, and say what was stopped."""
        refusals = []
        if self._tripwire and self.boundary.writable:
            repositories = (await self._written.now()).repositories if deep else ()
            refusals = self._tripwire.sweep(repositories)
        return refusals + self.refused_hosts()

    def refused_hosts(self) -> list[str]:
        return self.proxy.take_refusals() if self.proxy else []

    def share_saved_output(self) -> None:
        if self.owner:
            for folder in self.boundary.readable:
                os.chown(folder, *self.owner)

    def _reach_through(self, proxy: "Proxy") -> None:
        # Each is shown under a name of ours, since its own may be a link or look like a key's.
        files = environment.certificates(self.env.variables)
        certificates = {name: f"/.certificates/{name}.crt" for name in files}
        self._certificates = [
            Mount("file", Path(certificates[name]), environment.only_certificates(Path(file)))
            for name, file in files.items()
        ]
        self.given = environment.for_proxy(proxy.forwards[0].port) | certificates | self.given

    async def _workspace(self, found: SensitivePaths, secrets: frozenset[Path]) -> list[Mount]:
        nested = {path for path in found.repositories if not path.is_symlink()}
        # git on the host enters a submodule's folder as soon as a `.git` appears in it.
        submodules = [path for git in self._gits.values() for path in await git.submodules()]
        vacant = set(filter(_is_vacant, submodules))
        protected = sorted(path for path in found.protected if real(path) == path)
        locked = nested | vacant | set(protected[:_MAX_PROTECTED_MOUNTS])
        masked = {path for path in secrets if os.path.isfile(path) and real(path) == path}
        git = self._gits[self.boundary.root]
        boundary = self.boundary if self.may_write else replace(self.boundary, writable=False)
        configs = await git_config.masks(git, {*self.boundary.git_dirs, *nested})
        return workspace_mounts(boundary, locked, masked) + configs


def _other_owner(root: Path) -> tuple[int, int] | None:
    """Without capabilities, root cannot write another user's tree, so commands run as that user."""
    status = root.stat()
    return (status.st_uid, status.st_gid) if os.geteuid() == 0 and status.st_uid else None


def _inode(path: Path) -> int | None:
    try:
        return path.lstat().st_ino
    except OSError:
        return None


def _is_vacant(folder: Path) -> bool:
    return real(folder) == folder and folder.is_dir() and not os.path.lexists(folder / ".git")


def _private_home(env: ProcessEnv, boundary: Boundary) -> Path:
    """The real home's path if it can be, since toolchains look for themselves under it."""
    is_taken = env.home == env.home.parent or any(map(env.home.is_relative_to, boundary.roots))
    return Path("/home/agent") if is_taken else env.home
