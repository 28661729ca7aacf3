"""The workspace while a run works in it: its shells, and what they and the tools have changed."""

from synapse.runtime.site import Backends, Site
from synapse.sandbox.shell import Shell
from synapse.workspace.changes import ChangeTracker


class Workshop:
    def __init__(self, site: Site, backends: Backends) -> None:
        self.site = site
        self.shell = Shell(backends.commands, site.outputs)
        self.tracker = ChangeTracker(site.git, site.boundary)
        self._backends = backends

    async def before_call(self) -> None:
        await self.site.survey.first()

    async def before_change(self) -> None:
        await self.tracker.begin()

    async def check_shell(self) -> Shell:
        """A shell that the model cannot have prepared, and whose files its jobs cannot touch."""
        await self.before_change()
        await self.shell.pause()
        return Shell(self._backends.checks, self.site.outputs)

    async def masked_files(self) -> list[str]:
        secrets = (await self.site.survey.first()).secrets if self._backends.sandbox else ()
        root = self.site.boundary.root
        return sorted(str(path).removeprefix(f"{root}/") for path in secrets)
