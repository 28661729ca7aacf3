"""Keeps agents that work side by side from writing the same file unnoticed.

A file tool says beforehand what it writes, so a clash is refused. What a command writes shows only
afterwards, so that clash is told: to the agent, and as a warning to the user.
"""

import asyncio
import itertools
import math
import os
from dataclasses import dataclass, field
from pathlib import Path

from synapse.agent.tool import Outcome
from synapse.checkpoints.changes import ChangeTracker
from synapse.core.events import Emit, Warned
from synapse.core.frozen import Frozen
from synapse.core.messages import ToolCall
from synapse.policy.decisions import Effects
from synapse.workspace.files import path_of

_Versions = dict[Path, object]


class _Write(Frozen):
    guard: "ClaimGuard"
    at: int
    by_command: bool
    stamp: tuple[int, int] | None


class Claims:
    def __init__(self, tracker: ChangeTracker, emit: Emit) -> None:
        self.clock = itertools.count()
        self.writes: dict[Path, _Write] = {}
        self.working: list[ClaimGuard] = []
        """The sub-agents that can write, and have not ended."""
        self.commands: dict[ClaimGuard, float] = {}
        """When each agent's last command ended. While one runs, that is infinity."""
        self.emit = emit
        self._tracker = tracker
        self._one_look = asyncio.Lock()

    def guard_for(self, name: str, parent: "ClaimGuard | None") -> "ClaimGuard":
        return ClaimGuard(
            self, name, (parent, *parent.ancestors) if parent else (), next(self.clock)
        )

    def label(self, path: Path) -> str:
        return os.path.relpath(path, self._tracker.root)

    async def versions(self) -> _Versions:
        async with self._one_look:
            edits = await self._tracker.edits()
        return {path_of(self._tracker.root, n): e.files[1] for n, e in edits.items() if e.kind}


@dataclass(eq=False)
class ClaimGuard:
    """One agent's guard."""

    claims: Claims
    name: str
    ancestors: "tuple[ClaimGuard, ...]"
    began: int
    written: set[Path] = field(default_factory=set)
    maybe_written: set[Path] = field(default_factory=set)
    """Changed while a command of another agent ran too."""
    _read: dict[Path, int] = field(default_factory=dict)
    _before: tuple[int, _Versions] | None = None

    async def before(self, call: ToolCall, effects: Effects) -> str | None:
        for path in effects.writes:
            if (last := self.claims.writes.get(path)) is None or last.guard is self:
                continue
            name, other = self.claims.label(path), last.guard.name
            if self._is_beside(last.guard) and not last.by_command:
                return f"{name} is being written by {other}, which is still at work"
            if call.name == "write_file" and last.at > self._read.get(path, self.began):
                return f"{other} has changed {name}, and you have not read it since"
        if effects.command and self.claims.working and self._may_write:
            self._before = next(self.claims.clock), await self.claims.versions()
            self.claims.commands[self] = math.inf
        return None

    async def after(self, call: ToolCall, effects: Effects, outcome: Outcome) -> str | None:
        now = next(self.claims.clock)
        self._read |= dict.fromkeys(effects.reads if outcome.ok else (), now)
        paths = list(effects.writes if outcome.ok else ())
        self.written.update(paths)
        if effects.command and self._before:
            paths = await self._changed_since(*self._before)
            self._before, self.claims.commands[self] = None, now
        clashes = list(filter(None, map(self._clash, paths)))
        self.claims.writes |= {
            p: _Write(self, now, bool(effects.command), _stamp(p)) for p in paths
        }
        return " ".join(clashes)

    async def _changed_since(self, since: int, before: _Versions) -> list[Path]:
        """But for the files that are still just as another agent was seen to leave them."""
        after, claims = await self.claims.versions(), self.claims
        changed = [
            p for p in {*before, *after} if before.get(p, "as it was") != after.get(p, "as it was")
        ]
        known = {p: last for p in changed if (last := claims.writes.get(p)) and last.at > since}
        theirs = {path for path, last in known.items() if last.stamp == _stamp(path)}
        is_alone = all(end < since for guard, end in claims.commands.items() if guard is not self)
        doubtful = (path for path in changed if path not in theirs or known[path].by_command)
        (self.written if is_alone else self.maybe_written).update(doubtful)
        return [path for path in changed if path not in theirs]

    @property
    def _may_write(self) -> bool:
        return not self.ancestors or self in self.claims.working

    def _is_beside(self, other: "ClaimGuard") -> bool:
        return other in self.claims.working and other not in self.ancestors

    def _clash(self, path: Path) -> str | None:
        if (last := self.claims.writes.get(path)) is None or last.guard is self:
            return None
        is_unseen = last.at > self._read.get(path, self.began) and self not in last.guard.ancestors
        if not (is_unseen or self._is_beside(last.guard)):
            return None
        message = (
            f"{self.claims.label(path)} was changed by both {last.guard.name} and {self.name}."
        )
        self.claims.emit(Warned(message))
        return message


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        return (status := path.lstat()).st_size, status.st_ctime_ns
    except OSError:
        return None
