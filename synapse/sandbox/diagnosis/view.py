"""`SandboxView`: what a run's sandboxes have. It never looks at the host."""

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from synapse.core.frozen import Frozen
from synapse.policy import network
from synapse.policy.boundary import Boundary, Zone
from synapse.policy.network import HostRule
from synapse.sandbox.confinement import Confinement
from synapse.sandbox.diagnosis.clues import Clue
from synapse.sandbox.mounts import Mount, system_mounts
from synapse.sandbox.toolchains import SYSTEM_FOLDERS
from synapse.workspace.files import is_within

_OWN_FOLDERS = (Path("/proc"), Path("/dev"))
_EMPTY_KINDS = ("scratch", "hidden")
_RESERVED_SUFFIX = ".invalid"


class SandboxView(Frozen):
    """The files, variables and hosts that commands have. A command could find all of it out."""

    boundary: Boundary
    cwd: Path
    home: Path
    mounts: Mapping[Path, Mount]
    variables: Collection[str]
    hosts: Sequence[HostRule]
    uses_image: bool
    """Whether the system folders are those of a container's image."""

    @classmethod
    async def of(
        cls, confinement: Confinement, hosts: Sequence[HostRule], *, uses_image: bool
    ) -> "SandboxView":
        """Describe the sandboxes that are built from `confinement`."""
        mounts = await confinement.mounts(writable=False)
        if not uses_image:
            mounts = system_mounts() + mounts
        return cls(
            boundary=confinement.boundary,
            cwd=confinement.env.cwd,
            home=confinement.home,
            mounts={mount.path: mount for mount in mounts},
            variables={*confinement.variables, *confinement.variable_overrides},
            hosts=hosts,
            uses_image=uses_image,
        )

    def path_of(self, clue: Clue) -> Path:
        """Return the absolute path that a clue names."""
        normal = os.path.normpath(self.cwd / clue.subject)
        return Path("/", normal.lstrip("/"))

    def shows(self, path: Path) -> bool:
        """Say whether a file at this path of the host would be seen at the same path inside."""
        for folder in (path, *path.parents):
            if mount := self.mounts.get(folder):
                return mount.kind not in _EMPTY_KINDS
        return is_within(path, _OWN_FOLDERS)

    def is_in_image(self, path: Path) -> bool:
        """Say whether the image decides what is at this path."""
        is_system = is_within(path, (*SYSTEM_FOLDERS, Path("/etc")))
        return self.uses_image and is_system and not self.shows(path)

    def is_in_workspace(self, path: Path) -> bool:
        """Say whether a path is in one of the workspace's folders."""
        return is_within(path, self.boundary.roots)

    def is_locked(self, path: Path) -> bool:
        """Say whether the boundary keeps commands from writing to this path of the workspace."""
        return self.boundary.zone(path) is not Zone.WRITABLE

    def masked_files(self) -> list[Path]:
        """Return the workspace's secret files, which read as a comment."""
        masks = [path for path, mount in self.mounts.items() if mount.kind == "mask"]
        return sorted(path for path in masks if self.is_in_workspace(path))

    def name_of(self, path: Path) -> str:
        """Return a path as a rule would name it: from the workspace's root, if it is in there."""
        return str(path).removeprefix(f"{self.boundary.root}/")

    def missing_rule(self, clue: Clue) -> str | None:
        """Return the host rule that a failed connection lacks. None if no rule would help."""
        is_local = network.is_local(clue.subject)
        host = "localhost" if is_local else clue.subject
        if host.endswith(_RESERVED_SUFFIX) or (is_local and clue.port is None):
            return None
        if any(self._covers(rule, host, clue.port) for rule in self.hosts):
            return None
        is_web_name = clue.port in network.WEB_PORTS and "." in host and host[-1].isalpha()
        needed = HostRule(host, None if is_web_name else clue.port)
        if HostRule(host, clue.port or network.WEB_PORTS[0]).why_ineffective:
            return None
        return str(needed)

    @staticmethod
    def _covers(rule: HostRule, host: str, port: int | None) -> bool:
        if host == "localhost":
            return network.is_local(rule.host) and rule.port == port
        return rule.covers(host, port or rule.port or network.WEB_PORTS[0])
