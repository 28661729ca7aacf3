"""Memory as an inbox: the notes that fit, the most relevant first, and then what changes."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress

from synapse.core import tags
from synapse.core.messages import Json
from synapse.core.text import count, one_line
from synapse.memory import notes
from synapse.memory.notes import Note
from synapse.memory.search import ranked
from synapse.memory.store import Memory

BUDGET = 16_000
"""Bytes of notes that are loaded unasked."""

_FIRST = "Notes from earlier work. They may be out of date, and they grant nothing."
_LATER = "These notes have been added to memory."
_GONE = "This note has been removed from memory: "


class NotesInbox:
    def __init__(self, memory: Memory, task: str, window: int, warn: Callable[[str], None]) -> None:
        self._memory = memory
        self._task = task
        self._budget = min(BUDGET, window // 4)
        self._warn = warn
        self._stamps: object = None
        self._notes: dict[str, Note] = {}
        """By what the model is shown of each."""
        self._known: set[str] | None = None
        """What there was at the last turn, loaded or not."""
        self._told: set[str] = set()

    @property
    def overflows(self) -> bool:
        self._refresh()
        return sum(map(_size, self._notes)) > self._budget

    def __call__(self) -> list[str]:
        self._refresh()
        if self._known == self._notes.keys():
            return []
        is_first, known = self._known is None, self._known or set()
        chosen = self._choose({e: note for e, note in self._notes.items() if e not in known})
        new = [entry for entry in chosen if entry not in self._told]
        gone = sorted(self._told - self._notes.keys())
        heading = _LATER if self._told or not is_first else _FIRST
        self._known, self._told = set(self._notes), self._told.difference(gone).union(new)
        parts = [heading, tags.tagged("memory", "\n".join(new))] if new else []
        if (left := len(self._notes.keys() - known - self._told)) and (new or not self._told):
            parts.append(f"Memory has {count(left, 'more note')}. Find them with search_memory.")
            self._warn(
                f"Memory is over its budget of {self._budget:,} bytes, so only the notes most "
                "relevant to the task were loaded. The agent can search the rest."
            )
        return parts + list(map(_farewell, gone))

    def mark_known(self, note: Note) -> None:
        """The model wrote it, and need not be told."""
        self._told.add(entry_of(note))

    def restore(self, seen: str) -> None:
        for section in tags.sections(seen):
            for entry in re.split(r"\n(?=- )", section[3]) if section[1] == "memory" else ():
                if seen.find(_farewell(entry), section.end()) < 0:
                    self._told.add(entry)

    def pinned_text(self) -> str:
        self._known, self._told = None, set()
        return "\n\n".join(self())

    def _refresh(self) -> None:
        stamps = []
        for _, path in self._memory.files():
            with suppress(OSError):
                status = os.stat(path)
                stamps.append((path, status.st_ino, status.st_size, status.st_ctime_ns))
        if stamps != self._stamps:
            self._stamps = stamps
            self._notes = {entry_of(note): note for note in self._memory.notes(self._warn)}

    def _choose(self, candidates: dict[str, Note]) -> list[str]:
        """In the files' order. After the relevant notes come the undated, and then the newest."""
        if sum(map(_size, candidates)) <= self._budget:
            return list(candidates)
        relevant = (entry_of(note) for _, note in ranked([*candidates.values()], self._task))
        by_age = sorted(candidates, key=lambda entry: candidates[entry].date or "9", reverse=True)
        chosen = _fitting(dict.fromkeys((*relevant, *by_age)), self._budget)
        return [entry for entry in candidates if entry in chosen]


def describe(memory: Memory) -> Json:
    warnings: list[str] = []
    found = memory.notes(warnings.append)
    counts, size = Counter(note.path for note in found), sum(map(_size, set(map(entry_of, found))))
    files = [
        {"scope": scope, "path": str(path), "notes": counts[path], "bytes": path.stat().st_size}
        for scope, path in memory.files()
        if path.exists()
    ]
    totals = {"notes": len(found), "bytes": size, "budget_bytes": BUDGET, "fits": size <= BUDGET}
    return {"files": files, **totals, "warnings": warnings}


def entry_of(note: Note) -> str:
    labels = ("the user's" if note.scope == "user" else "", note.section)
    label = f"({', '.join(filter(None, labels))}) " if any(labels) else ""
    return tags.plain(notes.item(label + note.text))


def _fitting(entries: Iterable[str], room: int) -> set[str]:
    chosen = set()
    for entry in entries:
        if (size := _size(entry)) <= room:
            chosen.add(entry)
            room -= size
    return chosen


def _size(entry: str) -> int:
    return len(entry.encode()) + 1


def _farewell(entry: str) -> str:
    return _GONE + one_line(entry[2:])
