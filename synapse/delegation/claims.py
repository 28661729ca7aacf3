"""Keeps agents that work side by side from writing the same file unnoticed.

A file tool says beforehand what it writes, so a clash is refused. What a command writes shows only
afterwards, so that clash is told: to the agent, and as a warning to the user.
"""

import asyncio
import itertools
import os
from dataclasses import dataclass, field
from pathlib import Path

from synapse.agent.tool import Outcome
from synapse.core.events import Emit, Warned
from synapse.core.messages import ToolCall
from synapse.policy.decisions import Effects
from synapse.workspace.changes import ChangeTracker, path_of

_Versions = dict[Path, object]


@dataclass(frozen=True)
class _Write:
    hand: "Hand"
    at: int
    by_command: bool = False
    version: object = None


class Claims:
    def __init__(self, tracker: ChangeTracker, emit: Emit) -> None:
        self.clock = itertools.count()
        self.writes: dict[Path, _Write] = {}
        self.working: list[Hand] = []
        """The sub-agents that can write, and have not ended."""
        self.emit = emit
        self._tracker = tracker
        self._one_look = asyncio.Lock()

    def hand(self, name: str, parent: "Hand | None") -> "Hand":
        return Hand(self, name, (parent, *parent.above) if parent else (), next(self.clock))

    def label(self, path: Path) -> str:
        return os.path.relpath(path, self._tracker.root)

    async def versions(self) -> _Versions:
        async with self._one_look:
            edits = await self._tracker.edits()
        return {path_of(self._tracker.root, n): e.files[1] for n, e in edits.items() if e.kind}


@dataclass(eq=False)
class Hand:
    """One agent's guard."""

    claims: Claims
    name: str
    above: "tuple[Hand, ...]"
    began: int
    written: set[Path] = field(default_factory=set)
    _read: dict[Path, int] = field(default_factory=dict)
    _before: tuple[int, _Versions] | None = None

    async def before(self, call: ToolCall, effects: Effects) -> str | None:
        for path in effects.writes:
            if (last := self.claims.writes.get(path)) is None or last.hand is self:
                continue
            name, other = self.claims.label(path), last.hand.name
            if self._is_beside(last.hand) and not last.by_command:
                return f"{name} is being written by {other}, which is still at work"
            if call.name == "write_file" and last.at > self._read.get(path, self.began):
                return f"{other} has changed {name}, and you have not read it since"
        if effects.command and self.claims.working and self._may_write:
            self._before = next(self.claims.clock), await self.claims.versions()
        return None

    async def after(self, call: ToolCall, effects: Effects, outcome: Outcome) -> str | None:
        now = next(self.claims.clock)
        self._read |= dict.fromkeys(effects.reads if outcome.ok else (), now)
        writes = dict.fromkeys(effects.writes if outcome.ok else (), _Write(self, now))
        if effects.command and self._before:
            (since, before), self._before = self._before, None
            after = await self.claims.versions()
            for path in {*before, *after}:
                last, version = self.claims.writes.get(path), after.get(path, "as it was")
                is_theirs = (
                    last and last.at > since and (not last.by_command or last.version == version)
                )
                if before.get(path, "as it was") != version and not is_theirs:
                    writes[path] = _Write(self, now, True, version)
        clashes = list(filter(None, map(self._clash, writes)))
        self.claims.writes |= writes
        self.written |= writes.keys()
        return " ".join(clashes)

    @property
    def _may_write(self) -> bool:
        return not self.above or self in self.claims.working

    def _is_beside(self, other: "Hand") -> bool:
        return other in self.claims.working and other not in self.above

    def _clash(self, path: Path) -> str | None:
        if (last := self.claims.writes.get(path)) is None or last.hand is self:
            return None
        is_unseen = last.at > self._read.get(path, self.began) and self not in last.hand.above
        if not (is_unseen or self._is_beside(last.hand)):
            return None
        message = f"{self.claims.label(path)} was changed by both {last.hand.name} and {self.name}."
        self.claims.emit(Warned(message))
        return message
