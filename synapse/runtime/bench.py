"""One agent's place in the workshop: its view of the site, its shell, and what it has touched."""

import os
from collections.abc import Callable
from pathlib import Path

from synapse.core.errors import Blocked
from synapse.policy.commands import possible_commands
from synapse.policy.decisions import Effects
from synapse.runtime.shells import Shells
from synapse.runtime.workspace import Workspace
from synapse.sandbox.shell import Shell
from synapse.tools.file_access import FileAccess
from synapse.workspace.files import real

_SEARCHED = 2000
"""Characters of a command in which paths are looked for."""


class Bench:
    def __init__(self, workshop: Shells, workspace: Workspace | None = None) -> None:
        """`site` is a sub-agent's."""
        self.workshop = workshop
        self.workspace = workspace or workshop.workspace
        self.is_narrowed = (
            self.workspace.config.read_only and not workshop.workspace.config.read_only
        )
        """Whether it may not write where others may."""
        backends = workshop.backends
        self.shell = workshop.read_only_shell if self.is_narrowed else workshop.shell
        self.has_shell = bool(backends.read_only if self.is_narrowed else backends.commands)
        self.files = FileAccess(
            self.workspace.env.cwd,
            self.workspace.policy,
            self.workspace.outputs.redact,
            self.workspace.copy,
        )
        self.on_touch: Callable[[Path], None] = lambda _: None
        """Is told once of each path that a call has named."""
        self._checks = backends.read_only if self.is_narrowed else backends.checks
        self._touched: set[Path] = set()

    async def before_call(self) -> None:
        await self.workspace.path_scan.first()

    async def before_change(self) -> None:
        if not self.is_narrowed:
            await self.workshop.before_change()

    def after_call(self, effects: Effects) -> None:
        named = [*effects.reads, *effects.writes, *self._named_in(effects.command or "")]
        for path in dict.fromkeys(path for path in named if path not in self._touched):
            self._touched.add(path)
            self.on_touch(path)

    def _named_in(self, command: str) -> list[Path]:
        """The words of a command that are paths. What else it touches cannot be known."""
        cwd, copy = self.workspace.env.cwd, self.workspace.copy
        words = {word for each in possible_commands(command[:_SEARCHED]) for word in each}
        given = [cwd / word.partition("::")[0] for word in sorted(words)]
        given = list(map(copy.path_for, given)) if copy else given
        # `src/*.ts` is taken as it stands, which a rule's glob for such files matches too.
        return [real(p) for p in given if os.path.exists(p.parent if "*" in p.name else p)]

    async def check_shell(self) -> Shell:
        """A shell that the model cannot have prepared, and whose files its jobs cannot touch."""
        if self._checks is None:
            raise Blocked("no_sandbox", "The checks need a sandbox, and this run has none.")
        await self.workshop.note_the_start()
        if (
            self.workspace is self.workshop.workspace
        ):  # A sub-agent must not stop those that work beside it.
            await self.workshop.hold_still()
        return Shell(self._checks, self.workspace.outputs)

    async def masked_files(self) -> list[str]:
        is_masked = self.workshop.backends.sandbox or self.is_narrowed
        secrets = (await self.workspace.path_scan.first()).secrets if is_masked else ()
        root = self.workspace.boundary.root
        return sorted(str(path).removeprefix(f"{root}/") for path in secrets)
