"""Arranges a log's records as prompts, runs and steps. Every form of export starts from this."""

from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path

from synapse.config.process_env import ProcessEnv
from synapse.core.messages import Json, Pending, Reply, ToolCall, ToolResult, Usage
from synapse.core.result import Finding, RunResult
from synapse.core.text import count, dollars
from synapse.delegation.findings import findings_in
from synapse.session import catalog, sessions
from synapse.session.log import read_documents, read_state
from synapse.session.records import (
    CompactionRecord,
    EditsRecord,
    EventRecord,
    JobEndRecord,
    JobStartRecord,
    Record,
    RewindRecord,
    RunRecord,
    SubagentRecord,
    decode,
)
from synapse.session.state import SessionState
from synapse.store.checkpoint_store import CheckpointStore
from synapse.workspace.diff import diff_of_edit


@dataclass
class MessageEntry:
    text: str
    is_answer: bool


@dataclass
class CallEntry:
    call: ToolCall
    summary: str = ""
    state: str = "open"
    """Or `ok`, `failed` or `denied`."""
    output: str = ""
    diff: str | None = None
    duration_ms: int = 0


@dataclass
class CheckEntry:
    command: str
    exit_code: int
    output: str


@dataclass
class NoteEntry:
    text: str


@dataclass
class SubagentEntry:
    handle: str
    task: str
    work: "RunEntry"
    status: str = "interrupted"


Step = MessageEntry | CallEntry | CheckEntry | NoteEntry | SubagentEntry


@dataclass
class RunEntry:
    """One run."""

    run_record: RunRecord
    prompt: int
    is_rewound: bool
    steps: list[Step] = field(default_factory=list)
    usages: list[Usage] = field(default_factory=list)
    result: RunResult | None = None
    checkpoints: list[str] = field(default_factory=list)
    diffs: dict[str, str] = field(default_factory=dict)

    @property
    def usage(self) -> Usage:
        """A killed run has no result, but its replies were paid for."""
        return self.result.usage if self.result else total(self.usages)


@dataclass
class Transcript:
    entry: catalog.Entry
    pending: Pending | None
    runs: list[RunEntry]
    records: list[Json]
    findings: tuple[Finding, ...]

    @property
    def usage(self) -> Usage:
        return total([run.usage for run in self.runs if run.usages])

    @property
    def turns(self) -> int:
        return sum(len(run.usages) for run in self.runs)

    def status_of(self, run: RunEntry) -> str:
        is_running = run is self.runs[-1] and self.entry.status == "running"
        return run.result.status if run.result else "running" if is_running else "interrupted"


def total(usages: list[Usage]) -> Usage:
    return reduce(Usage.__add__, usages) if usages else Usage()


def spent(turns: int, usage: Usage) -> str:
    cost = "cost unknown" if usage.cost_usd is None else dollars(usage.cost_usd)
    tokens = f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out"
    return f"{count(turns, 'turn')}, {tokens}, {cost}"


def read(env: ProcessEnv, reference: str) -> Transcript:
    path = env.session_file(sessions.find(env, reference))
    documents = read_documents(path)
    state, entry = read_state(documents, path), catalog.entry_of(path)
    assert entry is not None
    ending = state.last_result()  # A killed run has none, and its findings must still be shown.
    findings = ending.findings if ending else findings_in(state, Path(entry.workspace))
    records = [record for _, record in documents]
    return Transcript(entry, state.pending(), _sittings(state), records, findings)


def _sittings(state: SessionState) -> list[RunEntry]:
    runs: list[RunEntry] = []
    calls: dict[str, CallEntry] = {}
    children = _Children()
    standing, numbers = (
        set(state.active_positions()),
        {at: n for n, at in enumerate(state.prompt_positions(), start=1)},
    )
    for at, record in enumerate(state.records):
        if isinstance(record, RunRecord):
            prompt = numbers.get(at) or _continued(SessionState(state.records[:at]), numbers)
            runs.append(RunEntry(record, prompt, at not in standing))
        elif runs and not children.take(runs[-1], record):
            _add(runs[-1], record, calls, numbers)
    return runs


class _Children:
    def __init__(self) -> None:
        self._known: dict[str, tuple[SubagentEntry, dict[str, CallEntry]]] = {}

    def take(self, run: RunEntry, record: Record) -> bool:
        """Whether the record is about a sub-agent."""
        match record:
            case JobStartRecord(handle, _, str(), task):
                run.steps.append(
                    child := SubagentEntry(handle, task, RunEntry(run.run_record, 0, False))
                )
                self._known[handle] = child, {}
            case JobEndRecord(handle, status) if handle in self._known:
                self._known[handle][0].status = status
            case SubagentRecord(handle, document) if handle in self._known:
                (child, calls), inner = self._known[handle], decode(document)
                _add(child.work, inner, calls, {})
                run.usages += [inner.usage] if isinstance(inner, Reply) else []
            case EventRecord({"agent": str(handle)}) if handle in self._known:
                child, calls = self._known[handle]
                _note(child.work, record.event, calls)
            case _:
                return False
        return True


def _continued(before: SessionState, numbers: dict[int, int]) -> int:
    return numbers[found[0]] if (found := before.current_prompt()) else 0


def _add(
    run: RunEntry, record: Record, calls: dict[str, CallEntry], numbers: dict[int, int]
) -> None:
    match record:
        case Reply():
            run.usages.append(record.usage)
            run.steps += (
                [MessageEntry(record.text, not record.calls)] if record.text.strip() else []
            )
            calls.update(
                made := {call.id: CallEntry(call, call.arguments) for call in record.calls}
            )
            run.steps += made.values()
        case ToolResult() if call := calls.get(record.call_id):
            call.output = record.text
            if call.state == "open":
                call.state = "failed" if record.is_error else "ok"
        case EventRecord():
            _note(run, record.event, calls)
        case CompactionRecord():
            run.steps.append(NoteEntry("The conversation was compacted."))
        case RewindRecord():
            sides = " and ".join(s for s in ("files", "conversation") if getattr(record, s))
            point = f"prompt {numbers[record.to]}" if record.to in numbers else "the last rewind"
            run.steps.append(NoteEntry(f"Put back to before {point}: {sides}."))
        case EditsRecord():
            run.checkpoints.append(record.checkpoint)
        case RunResult():
            run.result = record


def _note(run: RunEntry, event: Json, calls: dict[str, CallEntry]) -> None:
    call = calls.get(event.get("call_id", ""))
    match event:
        case {"type": "tool.finished", "summary": str(summary), "duration_ms": int(took)} if call:
            call.summary = summary or call.summary
            call.diff, call.duration_ms = event.get("diff"), took
        case {"type": "tool.denied"} if call:
            call.state = "denied"
        case {
            "type": "check.finished",
            "command": str(command),
            "exit_code": int(code),
            "output": str(text),
        }:
            run.steps.append(CheckEntry(command, code, text))
        case {"type": "fallback", "provider": provider, "model": model}:
            run.steps.append(NoteEntry(f"{provider}:{model} took over."))


def add_diffs(env: ProcessEnv, transcript: Transcript) -> None:
    """From the checkpoints, so that what commands changed is shown too."""
    checkpoints = CheckpointStore(env.checkpoint_folder(transcript.entry.id), 0)
    redact = env.redactor()
    for run in transcript.runs:
        if run.checkpoints:  # A second holds ignored files that a rollback removed.
            edits = checkpoints.load_edits(run.checkpoints[0]) or {}
            shown = {
                path: diff_of_edit(path, edit, checkpoints)
                for path, edit in sorted(edits.items())
                if edit.kind
            }
            run.diffs = redact(shown)
