"""The workspace while a run works in it: its shells, and what they and the tools have changed."""

from synapse.core.events import Emit, Warned
from synapse.core.messages import Reply
from synapse.policy import paths
from synapse.runtime.backends import Backends
from synapse.runtime.sessions import Session
from synapse.runtime.site import Site
from synapse.sandbox.shell import Shell
from synapse.verify.protection import Protection
from synapse.workspace.changes import ChangeTracker
from synapse.workspace.files import real


class Workshop:
    def __init__(self, site: Site, backends: Backends, session: Session | None = None) -> None:
        """Without a session, nothing that it notes outlasts the site."""
        session = session or Session.passing(site.host, site.folder)
        self.site = site
        self.shell = Shell(backends.commands, site.outputs)
        self.has_shell = backends.commands is not None
        name = f"run-{len(session.past.records)}"
        self.tracker = ChangeTracker(site.gits.values(), site.exempt, session.vault, name)
        self.protection = Protection(site.survey, session.log, on_host=not site.terms.is_confined)
        self.news: list[str] = []
        """What the model must be told before its next turn."""
        self._backends = backends

    def take_news(self) -> list[str]:
        news, self.news = self.news, []
        return news

    async def warn_of_idle_globs(self, emit: Emit) -> None:
        """A mistyped glob would leave the tests open, and the user none the wiser."""
        site = self.site.original or self.site
        for glob in site.terms.protect:
            found, roots = (await site.survey.first()).protected, site.boundary.roots
            is_linked = real(roots[0] / glob) != roots[0] / glob
            # What lies inside another protected folder is not listed, but is no mistake.
            is_covered = site.boundary.protects(roots[0] / glob)
            is_covered &= any((roots[0] / glob).is_relative_to(path) for path in found)
            if not (
                is_covered
                or any(paths.matches(glob, p, roots, any_case=True) for p in found)
                or is_linked
            ):
                emit(
                    Warned(
                        f"Nothing matches the protected {glob} yet, so it only forbids new files."
                    )
                )

    async def before_call(self) -> None:
        await self.site.survey.first()

    async def before_change(self) -> None:
        if self._backends.confinement:
            self._backends.confinement.may_write = True
        await self._note_the_start()

    async def _note_the_start(self) -> None:
        if self.site.boundary.writable:
            await self.tracker.begin()
        await self.protection.begin()

    async def is_untouched(self, reply: Reply) -> None:
        """The finish condition for protected paths. It comes before the checks that rely on it."""
        if self.site.terms.protect:
            await self.shell.pause()
            await self.protection.verify()

    async def check_shell(self) -> Shell:
        """A shell that the model cannot have prepared, and whose files its jobs cannot touch."""
        await self._note_the_start()
        await self.shell.pause()
        return Shell(self._backends.checks, self.site.outputs)

    async def masked_files(self) -> list[str]:
        secrets = (await self.site.survey.first()).secrets if self._backends.sandbox else ()
        root = self.site.boundary.root
        return sorted(str(path).removeprefix(f"{root}/") for path in secrets)
