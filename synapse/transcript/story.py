"""Arranges a log's records as prompts, runs and steps. Every form of export starts from this."""

from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path

from synapse.config.host import Host
from synapse.core.messages import Json, Pending, Reply, ToolCall, ToolResult, Usage
from synapse.core.redaction import Redactor, secrets_in
from synapse.core.result import RunResult
from synapse.core.text import count, decode
from synapse.policy.boundary import is_secret_name
from synapse.runtime import sessions
from synapse.store import catalog
from synapse.store.checkpoints import Edit, Vault
from synapse.store.past import Past
from synapse.store.records import Began, Compaction, Edited, Noted, Record, Rewound
from synapse.store.session import read_documents, read_past
from synapse.tools.diff import diff

_LARGEST_COMPARED = 2**20


@dataclass
class Said:
    text: str
    is_answer: bool


@dataclass
class Call:
    call: ToolCall
    summary: str = ""
    state: str = "open"
    """Or `ok`, `failed` or `denied`."""
    output: str = ""
    diff: str | None = None
    duration_ms: int = 0


@dataclass
class Check:
    command: str
    exit_code: int
    output: str


@dataclass
class Aside:
    text: str


Step = Said | Call | Check | Aside


@dataclass
class Sitting:
    """One run."""

    began: Began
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
class Story:
    entry: catalog.Entry
    pending: Pending | None
    runs: list[Sitting]
    records: list[Json]

    @property
    def usage(self) -> Usage:
        return total([run.usage for run in self.runs if run.usages])

    @property
    def turns(self) -> int:
        return sum(len(run.usages) for run in self.runs)

    def status_of(self, run: Sitting) -> str:
        is_running = run is self.runs[-1] and self.entry.status == "running"
        return run.result.status if run.result else "running" if is_running else "interrupted"


def total(usages: list[Usage]) -> Usage:
    return reduce(Usage.__add__, usages) if usages else Usage()


def spent(turns: int, usage: Usage) -> str:
    cost = "cost unknown" if usage.cost_usd is None else f"${usage.cost_usd:.4f}"
    tokens = f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out"
    return f"{count(turns, 'turn')}, {tokens}, {cost}"


def read(host: Host, reference: str) -> Story:
    path = host.session_file(sessions.find(host, reference))
    documents = read_documents(path)
    past, entry = read_past(documents, path), catalog.entry_of(path)
    assert entry is not None
    return Story(entry, past.pending(), _sittings(past), [record for _, record in documents])


def _sittings(past: Past) -> list[Sitting]:
    runs: list[Sitting] = []
    calls: dict[str, Call] = {}
    standing, numbers = set(past.line()), {at: n for n, at in enumerate(past.prompts(), start=1)}
    for at, record in enumerate(past.records):
        if isinstance(record, Began):
            prompt = numbers.get(at) or _continued(Past(past.records[:at]), numbers)
            runs.append(Sitting(record, prompt, at not in standing))
        elif runs:
            _add(runs[-1], record, calls, numbers)
    return runs


def _continued(before: Past, numbers: dict[int, int]) -> int:
    return numbers[found[0]] if (found := before.prompt()) else 0


def _add(run: Sitting, record: Record, calls: dict[str, Call], numbers: dict[int, int]) -> None:
    match record:
        case Reply():
            run.usages.append(record.usage)
            run.steps += [Said(record.text, not record.calls)] if record.text.strip() else []
            calls.update(made := {call.id: Call(call, call.arguments) for call in record.calls})
            run.steps += made.values()
        case ToolResult() if call := calls.get(record.call_id):
            call.output = record.text
            if call.state == "open":
                call.state = "failed" if record.is_error else "ok"
        case Noted():
            _note(run, record.event, calls)
        case Compaction():
            run.steps.append(Aside("The conversation was compacted."))
        case Rewound():
            sides = " and ".join(s for s in ("files", "conversation") if getattr(record, s))
            point = f"prompt {numbers[record.to]}" if record.to in numbers else "the last rewind"
            run.steps.append(Aside(f"Put back to before {point}: {sides}."))
        case Edited():
            run.checkpoints.append(record.checkpoint)
        case RunResult():
            run.result = record


def _note(run: Sitting, event: Json, calls: dict[str, Call]) -> None:
    call = calls.get(event.get("call_id", ""))
    match event:
        case {"type": "tool.finished", "summary": str(summary), "duration_ms": int(took)} if call:
            call.summary, call.diff, call.duration_ms = (
                summary or call.summary,
                event.get("diff"),
                took,
            )
        case {"type": "tool.denied"} if call:
            call.state = "denied"
        case {
            "type": "check.finished",
            "command": str(command),
            "exit_code": int(code),
            "output": str(text),
        }:
            run.steps.append(Check(command, code, text))
        case {"type": "fallback", "provider": provider, "model": model}:
            run.steps.append(Aside(f"{provider}:{model} took over."))


def add_diffs(host: Host, story: Story) -> None:
    """From the checkpoints, so that what commands changed is shown too."""
    vault = Vault(host.checkpoint_folder(story.entry.id), 0)
    redact = Redactor(secrets_in(host.env).items())
    for run in story.runs:
        for name in run.checkpoints[:1]:  # A second holds ignored files that a rollback removed.
            edits = vault.load_edits(name) or {}
            shown = {
                path: _diff(path, edit, vault) for path, edit in sorted(edits.items()) if edit.kind
            }
            run.diffs = redact(shown)


def _diff(name: str, edit: Edit, vault: Vault) -> str:
    if is_secret_name(Path(name).name):
        return "A secret file, which is not shown."
    blobs = [side and side.blob for side in edit.files]
    if any(
        b is not None and not (vault.has(b) and vault.path(b).stat().st_size <= _LARGEST_COMPARED)
        for b in blobs
    ):
        return "Too large to show."
    before, after = (vault.path(blob).read_bytes() if blob else b"" for blob in blobs)
    if b"\0" in before or b"\0" in after:
        return f"Binary: {len(before):,} bytes before, {len(after):,} after."
    return (
        diff(name, before, after).split("\n", 2)[-1]
        if decode(before) != decode(after)
        else "No line of text differs."
    )
