"""A model that says what a session's model said, and notices where the results now differ."""

import json
import re
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

from synapse.agent.jobs import SUBAGENTS_REPORTED
from synapse.agent.loop import Model
from synapse.config.providers import Provider, Rates
from synapse.core.errors import InvalidError, LimitReached, SynapseError, Unverified
from synapse.core.events import CheckFinished, Emit, Event, ToolFinished, Warned
from synapse.core.messages import Prompt, Reply, ToolCall, ToolResult, Usage, UserMessage
from synapse.core.result import Difference, RunResult
from synapse.core.text import count, one_line
from synapse.runtime import safeguards
from synapse.runtime.options import RunOptions, Task
from synapse.session.records import EventRecord, JobStartRecord, Record, RunRecord
from synapse.session.state import SessionState

_NAMING_PATHS = ("path", "paths", "pattern", "command")
# What differs between any two runs: how long something took, and where output was saved.
_NOISE = re.compile(
    r"\b\d+(\.\d+)? ?(ms|s|seconds)\b|(?<= in )/.*?/output/\w+-\d+\.txt|(?<=_ms.: )\d+"
)


@dataclass
class _Run:
    run_record: RunRecord
    turns: list[tuple[Reply, dict[str, ToolResult]]] = field(default_factory=list)
    checks: deque[tuple[str, int]] = field(default_factory=deque)
    result: RunResult | None = None
    children: list[JobStartRecord] = field(default_factory=list)


@dataclass
class _Child:
    replies: deque[Reply]

    async def reply(self, prompt: Prompt) -> Reply:
        if not self.replies:
            raise LimitReached("recording_ended", "The recording ends before this agent answered.")
        return self.replies.popleft()


class ReplayModels:
    """The conditions of the last recorded run are applied. The runs before only lead up to it."""

    def __init__(self, recording: SessionState, root: Path, name: str = "replay") -> None:
        runs = _runs([recording.records[at] for at in recording.active_positions()], [])
        if not any(run.turns for run in runs):
            raise InvalidError("input", "The session holds no reply of a model to replay.")
        self._prompt = runs[0].run_record.prompt or "Replay the recording."
        runs = [run for run in runs if run.turns]
        runs = [run for run in runs if _leads_up_to(run, runs[-1])]
        self._last, self._root = runs[-1], root
        self._waiting = deque(
            (run, reply, results)
            for run in runs
            for recorded, results in run.turns
            if (reply := _playable(recorded, results, is_last_run=run is runs[-1]))
        )
        self._run = runs[0]
        self._results: dict[str, ToolResult] = {}
        self._child_results: dict[str, ToolResult] = {}
        self._children = [
            (job.profile, self._replies_of(recording.of_subagent(job.handle)))
            for run in runs
            for job in run.children
        ]
        self._turn = 0
        self._failed: list[str] = []
        self._differences: list[Difference] = []
        model, never_full = self._last.run_record.model, {"context_window": 2**40}
        self.provider = Provider(name, "replay", "", model, None, Rates(0, 0, 0), never_full)

    def options(self, given: RunOptions) -> RunOptions:
        """With the recording's conditions. No tokens are spent, and nobody is asked."""
        kept = self._last.run_record.safeguards
        turns = len(self._waiting) + sum(len(replies) for _, replies in self._children)
        conditions = replace(kept, checks=(), max_turns=2 * turns + 10, pause=False)
        options = safeguards.joined(given, replace(conditions, max_tokens=None, max_cost=None))
        options = safeguards.of_the_prompt(options, kept)
        return replace(
            options, recorded_checks=(*kept.checks, *kept.recorded_checks), no_writes=kept.read_only
        )

    async def task(self, emit: Emit) -> Task:
        return Task(self._prompt)

    async def reply(self, prompt: Prompt) -> Reply:
        if not self._waiting:
            raise self._ended(prompt)
        self._run, reply, self._results = self._waiting.popleft()
        self._turn += 1
        self._failed.clear()
        return self._anew(reply)

    def next_child(self, profile: str) -> Model:
        """The sub-agents of one profile are played in the order in which they began."""
        found = next((child for child in self._children if child[0] == profile), None)
        if found:
            self._children.remove(found)
        return _Child(deque(map(self._anew, found[1] if found else ())))

    async def goes_on(self, reply: Reply) -> str | None:
        """The first finish condition."""
        if self._run is self._last or not self._waiting:
            return None
        return self._waiting[0][0].run_record.prompt or "Go on."

    def observe(self, event: Event) -> None:
        results = self._child_results if event.agent else self._results
        if isinstance(event, ToolFinished) and (old := results.get(event.call_id)):
            self._compare(f"{event.tool} {event.summary}", self._moved(old.text), event.output)
        elif isinstance(event, CheckFinished) and not event.agent:
            self._failed += [] if event.passed or event.advisory else [event.command]
            for command, code in self._last.checks:
                if command == event.command:
                    self._last.checks.remove((command, code))
                    self._compare(f"check {command}", f"exit {code}", f"exit {event.exit_code}")
                    break

    def report(self, status: str, emit: Emit) -> tuple[Difference, ...]:
        if self._waiting:
            self._compare("the end", f"{count(len(self._waiting), 'turn')} more", "none")
        if (old := self._last.result) and old.status not in ("interrupted", "paused"):
            self._compare("the status", old.status, status)
        for each in self._differences:
            pairs = zip_longest(each.recorded.split("\n"), each.replayed.split("\n"), fillvalue="")
            was, now = next((pair for pair in pairs if not _are_alike(*pair)), ("", ""))
            lines = f"`{one_line(was, 100)}` is now `{one_line(now, 100)}`"
            emit(Warned(f"Turn {each.turn} differs at {each.subject}: {lines}."))
        return tuple(self._differences)

    def _replies_of(self, child: SessionState) -> list[Reply]:
        [run] = _runs(child.records, [_Run(self._last.run_record)])
        self._child_results |= {name: old for _, told in run.turns for name, old in told.items()}
        playable = (_playable(reply, results, is_last_run=True) for reply, results in run.turns)
        return list(filter(None, playable))

    def _anew(self, reply: Reply) -> Reply:
        calls = tuple(map(self._moved_call, reply.calls))
        return Reply(reply.text, calls, reply.stop, Usage(cost_usd=0))

    def _compare(self, subject: str, recorded: str, replayed: str) -> None:
        if not _are_alike(recorded, replayed):
            self._differences.append(Difference(self._turn, one_line(subject), recorded, replayed))

    def _ended(self, prompt: Prompt) -> SynapseError:
        if self._failed:
            message = (
                f"The check `{one_line(self._failed[0])}` fails, and the recording has no repair."
            )
            return Unverified("check_failed", message)
        if isinstance(last := prompt.messages[-1], ToolResult):
            return LimitReached("recording_ended", "The recording ends before the model answered.")
        return Unverified(
            "recording_ended", f"The recording has no reply to: {one_line(last.text)}"
        )

    def _moved_call(self, call: ToolCall) -> ToolCall:
        """A path into the recorded workspace means this one. What is written stays as it was."""
        with suppress(ValueError, AttributeError, RecursionError):
            given = json.loads(call.arguments)
            moved = {k: self._moved(v) if k in _NAMING_PATHS else v for k, v in given.items()}
            return replace(call, arguments=json.dumps(moved)) if moved != given else call
        return call

    def _moved(self, value: Any) -> Any:
        if not isinstance(value, str):
            return list(map(self._moved, value)) if isinstance(value, list) else value
        old = re.escape(self._run.run_record.workspace)
        return re.sub(rf"(?<![\w./-]){old}(?![\w.-])", lambda _: str(self._root), value)


def _are_alike(one: str, other: str) -> bool:
    return _NOISE.sub("", one) == _NOISE.sub("", other)


def _runs(records: list[Record], runs: list[_Run]) -> list[_Run]:
    results: dict[str, ToolResult] = {}  # A call that paused gets its result in the next run.
    for record in records:
        if isinstance(record, RunRecord):
            runs.append(_Run(record))
        elif isinstance(record, ToolResult):
            results[record.call_id] = record
        elif runs and isinstance(record, Reply):
            runs[-1].turns.append((record, results := {}))
        elif runs:
            _note(runs[-1], record)
    return runs


def _note(run: _Run, record: Record) -> None:
    match record:
        case RunResult():
            run.result = record
        case JobStartRecord() if record.profile:
            run.children.append(record)
        case UserMessage() if record.text.endswith(SUBAGENTS_REPORTED):
            del run.turns[-1:]  # It only waited for sub-agents, which a replay runs at once.
        case EventRecord(event) if event.get("type") == CheckFinished.type and not event.get(
            "agent"
        ):
            run.checks.append((event.get("command", ""), event.get("exit_code", 0)))


def _leads_up_to(run: _Run, last: _Run) -> bool:
    """What was discarded or prevented then must not happen now, under the last run's terms."""
    then, now = run.run_record.safeguards, last.run_record.safeguards
    is_undone = run is not last and run.result is not None and run.result.rolled_back
    was_held_back = (then.dry_run and not now.dry_run) or (then.read_only and not now.read_only)
    return not (is_undone or was_held_back)


def _playable(reply: Reply, results: dict[str, ToolResult], *, is_last_run: bool) -> Reply | None:
    """Without the calls that would end the replay where the session went on."""
    ending = ("ask_user",) if is_last_run else ("ask_user", "give_up")
    passed = [name for name, result in results.items() if not result.is_error]
    calls = tuple(
        call
        for call in reply.calls
        if call.name not in ending and (call.name != "gate" or call.id in passed)
    )
    return replace(reply, calls=calls) if calls or not reply.calls else None
