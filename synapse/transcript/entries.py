"""The parts of a transcript: a session has runs, and a run has steps."""

from dataclasses import dataclass, field

from synapse.core.events import check_label
from synapse.core.messages import Json, Pending, ToolCall, Usage
from synapse.core.result import Attempt, Finding, RunResult
from synapse.core.text import dollars, format_count
from synapse.session import catalog
from synapse.session.records import AttemptsRecord, RunRecord


@dataclass
class MessageEntry:
    """Text that the model wrote. It is an answer if no tool call came with it."""

    text: str
    is_answer: bool


@dataclass
class CallEntry:
    """A tool call and its outcome."""

    call: ToolCall
    summary: str = ""
    state: str = "open"
    """One of `open` (no result yet), `ok`, `failed` and `denied`."""
    output: str = ""
    diff: str | None = None
    duration_ms: int = 0


@dataclass
class CheckEntry:
    """One execution of a check command."""

    command: str
    exit_code: int
    output: str
    tree: str = "workspace"
    tests: int | None = None

    @property
    def label(self) -> str:
        """The kind of check, which says what it ran on."""
        return check_label(self.tree)


@dataclass
class DoubtEntry:
    """A reason that a strict run found not to believe a pass."""

    message: str


@dataclass
class NoteEntry:
    """A remark about something that Synapse did, such as a compaction or a rewind."""

    text: str


@dataclass
class SubagentEntry:
    """A sub-agent's task, and the steps that it took."""

    handle: str
    task: str
    run: "RunEntry"
    status: str = "interrupted"


Step = MessageEntry | CallEntry | CheckEntry | DoubtEntry | NoteEntry | SubagentEntry


@dataclass
class RunEntry:
    """One run: how it started, its steps and its result."""

    run_record: RunRecord
    prompt_number: int
    """The number of the prompt that it started or continued, or 0 if there is none."""
    is_rewound: bool
    steps: list[Step] = field(default_factory=list)
    usages: list[Usage] = field(default_factory=list)
    """The usage of each turn, including the turns of sub-agents."""
    result: RunResult | None = None
    series: AttemptsRecord | None = None
    attempts: list[Attempt] = field(default_factory=list)
    """The attempts that `series` names, this run among them."""
    checkpoints: list[str] = field(default_factory=list)
    diffs: dict[str, str] = field(default_factory=dict)
    """The diff of each changed file, by path. Empty until `add_diffs` is called."""

    @property
    def usage(self) -> Usage:
        """The run's total usage. A killed run has no result, so its turns are added up."""
        if self.result:
            return self.result.usage
        return _total_usage(self.usages)


@dataclass
class Transcript:
    """A session, arranged for reading."""

    entry: catalog.SessionSummary
    pending: Pending | None
    runs: list[RunEntry]
    records: list[Json]
    """The log's records, as they are stored."""
    findings: tuple[Finding, ...]

    @property
    def usage(self) -> Usage:
        """The total usage of all runs."""
        return _total_usage([run.usage for run in self.runs if run.usages])

    @property
    def turns(self) -> int:
        """The number of turns in all runs."""
        return sum(len(run.usages) for run in self.runs)

    def status_of(self, run: RunEntry) -> str:
        """Return the status of a run's result, or `running` or `interrupted` if it has none."""
        if run.result:
            return run.result.status
        if run is self.runs[-1] and self.entry.status == "running":
            return "running"
        return "interrupted"


def format_usage(turns: int, usage: Usage) -> str:
    """Format turns, tokens and cost, such as `2 turns, 900 tokens in, 40 out, $0.0031`."""
    cost = "cost unknown" if usage.cost_usd is None else dollars(usage.cost_usd)
    tokens = f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out"
    return f"{format_count(turns, 'turn')}, {tokens}, {cost}"


def _total_usage(usages: list[Usage]) -> Usage:
    if not usages:
        return Usage()
    return sum(usages[1:], start=usages[0])
