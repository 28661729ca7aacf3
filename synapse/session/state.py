"""What a session's records add up to. No I/O.

The log only grows, so a rewind is a record too. It names a position, and the *line* of records
that count continues from just before there. A rewind is undone by rewinding to before it.
"""

from dataclasses import replace
from typing import Literal, TypeVar

from synapse.core.frozen import Frozen
from synapse.core.messages import Message, Pending, Reply, ToolCall, ToolResult, UserMessage
from synapse.core.result import RunResult
from synapse.session.records import (
    CompactionRecord,
    EditsRecord,
    Prefix,
    Record,
    RewindRecord,
    RunRecord,
    SubagentRecord,
    decode,
)

R = TypeVar("R")
Side = Literal["conversation", "files"]


class SessionState(Frozen):
    records: list[Record]

    def check_next(self, record: Record) -> None:
        """Raises ValueError unless `record` can come next."""
        if isinstance(record, RewindRecord) and not 0 < record.to <= len(self.records):
            raise ValueError("it rewinds to no earlier record")

    def active_positions(self, side: Side = "conversation") -> list[int]:
        """The positions of the records that no rewind of that side has undone."""
        positions, at = [], len(self.records) - 1
        while at >= 0:
            record = self.records[at]
            if isinstance(record, RewindRecord) and getattr(record, side):
                at = record.to
            else:
                positions.append(at)
            at -= 1
        return positions[::-1]

    def active(self, kind: type[R]) -> list[R]:
        return [
            record for at in self.active_positions() if isinstance(record := self.records[at], kind)
        ]

    def latest(self, kind: type[R]) -> R | None:
        """Even if it was rewound."""
        return next((record for record in reversed(self.records) if isinstance(record, kind)), None)

    def prompt_positions(self) -> list[int]:
        """Where each prompt starts. Its number is its place here, from 1, and never changes."""
        return [at for at, r in enumerate(self.records) if isinstance(r, RunRecord) and r.request]

    def current_prompt(self) -> tuple[int, RunRecord] | None:
        """The one that the conversation is at."""
        for at in reversed(self.active_positions()):
            if isinstance(record := self.records[at], RunRecord) and record.request:
                return at, record
        return None

    def messages(self) -> list[Message]:
        """What the model would be sent next."""
        messages: list[Message] = []
        for record in map(self.records.__getitem__, self.active_positions()):
            if isinstance(record, Prefix):
                messages = without_reasoning(messages)
            elif isinstance(record, CompactionRecord):
                messages = [record.message]
            elif isinstance(record, UserMessage | Reply | ToolResult):
                messages.append(record)
        return messages

    def compaction_notes(self) -> str:
        """Those of the conversation's last compaction."""
        return "".join(compaction.notes for compaction in self.active(CompactionRecord)[-1:])

    def open_calls(self) -> list[ToolCall]:
        """Those of the last reply that have no result."""
        answered = set()
        for message in reversed(self.messages()):
            if not isinstance(message, ToolResult):
                calls = message.calls if isinstance(message, Reply) else ()
                return [call for call in calls if call.id not in answered]
            answered.add(message.call_id)
        return []

    def last_result(self) -> RunResult | None:
        """How the conversation's last run ended, or None if it was killed."""
        for record in map(self.records.__getitem__, reversed(self.active_positions())):
            if isinstance(record, RunResult | RunRecord):
                return record if isinstance(record, RunResult) else None
        return None

    def pending(self) -> Pending | None:
        pending = (ending := self.last_result()) and ending.pending
        waiting = [call.id for call in self.open_calls()]
        return pending if pending and (*pending.via, pending.call_id)[0] in waiting else None

    def of_subagent(self, handle: str) -> "SessionState":
        return SessionState(
            [decode(each.record) for each in self.active(SubagentRecord) if each.agent == handle]
        )

    def since_prompt(self) -> list[Record]:
        start = (found := self.current_prompt()) and found[0]
        return [self.records[at] for at in self.active_positions() if at >= (start or 0)]

    def checkpoint_names(self, start: int, *, dry: bool) -> list[str]:
        """Every change to the files from that position on, by dry runs or by all else."""
        names, is_dry = [], False
        for record in self.records[start:]:
            if isinstance(record, RunRecord):
                is_dry = record.safeguards.dry_run
            elif isinstance(record, EditsRecord | RewindRecord) and record.checkpoint:
                is_by_a_dry_run = is_dry and isinstance(record, EditsRecord)
                if is_by_a_dry_run == dry:
                    names.append(record.checkpoint)
        return names


def without_reasoning(messages: list[Message]) -> list[Message]:
    """Providers bind it to the prefix that it was made under."""
    return [replace(m, reasoning=None) if isinstance(m, Reply) else m for m in messages]
