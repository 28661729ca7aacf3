"""The workspace while a run works in it: its shells, and what they and the tools have changed."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from synapse.checkpoints.changes import ChangeTracker
from synapse.config import project
from synapse.core.events import Emit, Event, FellBack, Warned
from synapse.core.messages import Reply
from synapse.policy import paths
from synapse.runtime.backends import Backends
from synapse.runtime.workspace import Workspace
from synapse.sandbox.shell import Shell
from synapse.session.sessions import Session
from synapse.verify.protection import Protection
from synapse.workspace.files import make_folder, real

_RESTARTED = "The sandbox was restarted for it: background processes and scratch files are gone."


class Shells:
    def __init__(
        self, workspace: Workspace, backends: Backends, session: Session | None = None
    ) -> None:
        """Without a session, nothing that it notes outlasts the site."""
        session = session or Session.temporary(workspace.env, workspace.folder)
        self.session = session
        self.workspace = workspace
        self.shell = Shell(backends.commands, workspace.outputs)
        self.read_only_shell = Shell(backends.read_only, workspace.outputs)
        self._for_hooks = {False: backends.checks, True: backends.read_only}
        self._hook_shells = {
            key: Shell(each, workspace.outputs) for key, each in self._for_hooks.items()
        }
        name = f"run-{len(session.state.records)}"
        self.tracker = ChangeTracker(
            workspace.gits.values(), workspace.exempt, session.checkpoints, name
        )
        self.protection = Protection(
            workspace.path_scan, session.log, on_host=not workspace.config.is_confined
        )
        self.news: list[str] = []
        """What the model must be told before its next turn."""
        self.guests: list[Callable[[], Awaitable[list[str]]]] = [
            shell.close for shell in (self.read_only_shell, *self._hook_shells.values())
        ]
        """Each ends other programs that work in a sandbox of this run, and gives their refusals."""
        self.backends = backends
        self._noting = asyncio.Lock()
        self._settings = workspace.boundary.root / project.FILE.parent
        self._has_settings = os.path.lexists(self._settings)

    def hear(self, event: Event) -> None:
        if isinstance(event, FellBack) and not event.agent:
            self.news += [
                f"Your model is now {event.model}, through the provider {event.provider}."
            ]

    def take_news(self) -> list[str]:
        news, self.news = self.news, []
        return news

    async def warn_of_idle_globs(self, emit: Emit) -> None:
        """A mistyped glob would leave the tests open, and the user none the wiser."""
        workspace = self.workspace.original_workspace
        for glob in workspace.config.protect:
            found, roots = (await workspace.path_scan.first()).protected, workspace.boundary.roots
            is_linked = real(roots[0] / glob) != roots[0] / glob
            # What lies inside another protected folder is not listed, but is no mistake.
            is_covered = workspace.boundary.protects(roots[0] / glob)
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

    async def before_change(self) -> None:
        if self.backends.confinement:
            self.backends.confinement.may_write = True
        await self.note_the_start()

    async def make_settings_folder(self) -> list[str]:
        """A sandbox that began before `.synapse` did could write to it, so none may be left."""
        if self._has_settings or self.backends.confinement is None:
            return []
        is_ended = self.shell.is_running and self.workspace.config.is_confined
        refusals = await self.close() if self.workspace.config.is_confined else []
        make_folder(self._settings)
        self.backends.confinement.admit(self._settings)
        self._has_settings = True
        return [f"[Refused: {refusal}]" for refusal in refusals] + (
            [_RESTARTED] if is_ended else []
        )

    async def close(self) -> list[str]:
        """End every process that could change the files. Returns what the last sweeps found."""
        return await self._dismiss_guests() + await self.shell.close()

    async def _dismiss_guests(self) -> list[str]:
        return [refusal for close in self.guests for refusal in await close()]

    async def hold_still(self) -> None:
        self.news += [f"Refused: {refusal}." for refusal in await self._dismiss_guests()]
        await self.shell.pause()

    async def note_the_start(self) -> None:
        async with self._noting:
            if self.workspace.boundary.writable:
                await self.tracker.begin()
            await self.protection.begin()

    async def is_untouched(self, reply: Reply) -> None:
        """The finish condition for protected paths. It comes before the checks that rely on it."""
        if self.workspace.config.protect:
            await self.hold_still()
            await self.protection.verify()

    @asynccontextmanager
    async def hook_shell(self, *, read_only: bool) -> AsyncIterator[Shell]:
        """In `ask` it is new each time, since approved commands change the tree from outside."""
        await self.note_the_start()
        if not (self.backends.confinement and self.backends.confinement.shared):
            yield self._hook_shells[read_only]
            return
        shell = Shell(self._for_hooks[read_only], self.workspace.outputs)
        try:
            yield shell
        finally:
            self.news += [f"Refused: {refusal}." for refusal in await shell.close()]
