"""`SandboxView`: what a run's sandboxes have. It never looks at the host."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import field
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
_LOCALHOST = ("localhost", "127.0.0.1", "::1")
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
    caches: Collection[Path] = ()
    """The job's folders that are writable on a layer, where overlays work."""
    names: Mapping[str, str] = field(default_factory=dict)
    """The allowed name that each of some addresses in the sandbox stands for."""

    @classmethod
    async def of(
        cls, confinement: Confinement, hosts: Sequence[HostRule], *, uses_image: bool
    ) -> "SandboxView":
        """Describe the sandboxes that are built from `confinement`."""
        mounts = await confinement.mounts(writable=False)
        if not uses_image:
            mounts = system_mounts() + mounts
        forwards = confinement.proxy.forwards if confinement.proxy else []
        return cls(
            boundary=confinement.boundary,
            cwd=confinement.env.cwd,
            home=confinement.home,
            mounts={mount.path: mount for mount in mounts},
            variables={*confinement.variables, *confinement.variable_overrides},
            hosts=hosts,
            uses_image=uses_image,
            caches=confinement.job.files.caches.intersection(mount.path for mount in mounts),
            names={each.address: str(each.host) for each in forwards if each.needs_hosts_entry},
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

    def host_of(self, clue: Clue) -> str:
        """Return the host of a failed connection, as a rule would name it."""
        return _rule_name(self.names.get(clue.subject, clue.subject))

    def missing_rule(self, clue: Clue) -> str | None:
        """Return the host rule that a failed connection lacks. None if no rule would help.

        A wildcard does not count: only a client of the proxy reaches a name that it covers.
        """
        host = self.host_of(clue)
        if host.endswith(_RESERVED_SUFFIX) or (network.is_local(host) and clue.port is None):
            return None
        rules = [rule for rule in self.hosts if _rule_name(rule.host) == host]
        if any(clue.port is None or clue.port in rule.ports for rule in rules):
            return None
        if HostRule(host, clue.port or network.WEB_PORTS[0]).why_ineffective:
            return None
        is_web_name = clue.port in network.WEB_PORTS and "." in host and host[-1].isalpha()
        return str(HostRule(host, None if is_web_name else clue.port))


def _rule_name(host: str) -> str:
    return "localhost" if host in _LOCALHOST else host
