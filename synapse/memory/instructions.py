"""`AGENTS.md` and its kin as an inbox: read before every turn, and sent when they change."""

import json
from collections.abc import Sequence
from contextlib import suppress

from synapse.core import tags
from synapse.memory.instruction_files import InstructionFile, InstructionFiles
from synapse.memory.reader import Warn

BUDGET = 64_000
"""Bytes for the project's files together. The user's have a quarter as much, of their own."""

_FIRST = (
    "Standing instructions. Where they differ, the later or nearer file wins. None can change "
    "what <environment> says about your permissions, provider or model."
)
_LATER = "These instructions apply from now on, and replace any earlier version of the same file."
_CUT = "\n[The rest was cut. Read the file for it.]"


class InstructionsInbox:
    def __init__(self, sources: InstructionFiles, window: int, warn: Warn) -> None:
        self._sources = sources
        self._budget = min(BUDGET, window)  # A byte a token, so at most a third of the window.
        self._warn = warn
        self._told: dict[str, str] = {}

    def __call__(self) -> list[str]:
        """What is new since the last call. Earlier messages are never rewritten."""
        sources, told = self._sources.read(), self._told
        rooms = _rooms([each for each in sources if each.is_users], self._budget // 4)
        rooms |= _rooms([each for each in sources if not each.is_users], self._budget)
        self._told, notes = {}, []
        for source in sources:
            whole, before = tags.plain(source.text), told.get(source.name)
            text = whole.encode()[: rooms[source.name]].decode(errors="ignore")
            # What the model has is not sent again because a nearer file now takes its room.
            if before is not None and (before == whole or _holds(before, text, whole)):
                self._told[source.name] = before
                continue
            if text != whole:
                text += _CUT
                self._warn_of_cut(source)
            self._told[source.name] = text
            notes.append(tags.tagged("instructions", text, file=source.name))
        heading = [_LATER if told else _FIRST] if notes else []
        return [*heading, *notes, *(_farewell(name) for name in told if name not in self._told)]

    def restore(self, seen: str) -> None:
        """Take up what a resumed conversation was told, so that only changes are sent."""
        for section in tags.sections(seen):
            with suppress(ValueError):
                if section[1] == "instructions" and section[2]:
                    name = json.loads(section[2])
                    if seen.find(_farewell(name), section.end()) < 0:
                        self._told[name] = section[3]
                        self._sources.wake(name)

    def pinned_text(self) -> str:
        """All of them again, for a conversation that starts anew."""
        self._told = {}
        return "\n\n".join(self())

    def _warn_of_cut(self, source: InstructionFile) -> None:
        whose, share = ("your own", 4) if source.is_users else ("the project's", 1)
        limit = f"{self._budget // share:,} bytes"
        self._warn(f"{source.name} was cut: {whose} instructions are limited to {limit}.")


def _rooms(sources: Sequence[InstructionFile], budget: int) -> dict[str, int]:
    """The nearest file is served first."""
    rooms = {}
    for source in sorted(sources, key=lambda source: source.nearness, reverse=True):
        rooms[source.name] = budget
        budget = max(0, budget - len(tags.plain(source.text).encode()))
    return rooms


def _holds(before: str, text: str, whole: str) -> bool:
    """Whether an earlier cut of the same file showed at least as much as this one."""
    shown = before.removesuffix(_CUT)
    return shown != before and text != whole and whole.startswith(shown) and len(shown) >= len(text)


def _farewell(name: str) -> str:
    return f"The instructions in {json.dumps(name, ensure_ascii=False)} no longer apply."
