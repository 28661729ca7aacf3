"""Progress for a CI log: one plain line a step, on stderr."""

from synapse.cli import output
from synapse.core import events
from synapse.core.result import RunResult
from synapse.core.text import count, dollars, one_line

_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}
_DIFF_ROWS = 40


class PlainProgress:
    def __init__(self, verbosity: int) -> None:
        self.verbosity = verbosity

    def show(self, event: events.Event) -> None:
        if isinstance(event, events.Warned):
            self.line(f"warning: {one_line(event.message, 1000)}", "yellow")
        elif self.verbosity >= 0:
            self.step(event)

    def step(self, event: events.Event) -> None:
        who = f"{event.agent} " if event.agent else ""
        match event:
            case events.RunStarted():
                where = f"{event.mode} in {event.sandbox}" if event.sandbox else event.mode
                self.line(f"synapse: {event.model} ({event.provider}), {where}", "dim")
            case events.Progressed():
                self.line(event.message, "dim")
            case events.Compacted():
                sizes = f"{event.tokens_before:,} to {event.tokens_after:,}"
                self.line(f"{who}compacted the conversation from about {sizes} tokens", "dim")
            case events.Retrying():
                delay = event.delay_ms / 1000
                self.line(f"retry {event.attempt} in {delay:.1f} s: {event.reason}", "yellow")
            case events.TurnFinished() if event.tool_calls and event.text.strip():
                self.line(f"{who}model: {one_line(event.text)}", "")
            case events.ToolFinished():
                self._tool(event, who)
            case events.JobFinished():
                self.line(f"{who}job: {event.job} → {event.status}", "dim")
            case events.CheckFinished():
                verdict = "passed" if event.passed else f"failed with exit code {event.exit_code}"
                line = (
                    f"{who}check: {one_line(event.command)} → {verdict}{_took(event.duration_ms)}"
                )
                self.line(line, "bold green" if event.passed else "bold red")
                self.details(event.output, failed=not event.passed)

    def _tool(self, event: events.ToolFinished, who: str) -> None:
        rows = event.output.strip().split("\n")
        reason = rows[-1].strip("[]") if event.tool == "shell" else rows[0]
        verdict = "ok" if event.ok else one_line(reason, 160)
        line = f"{who}tool: {one_line(f'{event.tool} {event.summary}', 160)} → {verdict}"
        self.line(line + _took(event.duration_ms), "cyan" if event.ok else "red")
        self.details(event.diff or event.output, failed=not event.ok)

    def details(self, text: str, *, failed: bool) -> None:
        if self.verbosity > 0 and text:
            for row in text.rstrip("\n").split("\n"):
                self.line(f"  | {row}", "dim")

    def diff(self, diff: str) -> None:
        rows = diff.split("\n")[2:]
        for row in rows[:_DIFF_ROWS]:
            self.line(f"  {row[:200]}", _DIFF_STYLES.get(row[:1], "dim"))
        if len(rows) > _DIFF_ROWS:
            self.line(f"  … {len(rows) - _DIFF_ROWS:,} more lines", "dim")

    def finish(self, result: RunResult) -> None:
        if self.verbosity < 0 or not result.turns:
            return
        facts = facts_of(result)
        self.line(f"{result.status}: {', '.join(facts)}", "red" if result.error else "green")

    def line(self, text: str, style: str) -> None:
        output.note(text)

    def pause(self) -> None:
        """Leave the terminal free for something else to write to."""


def _took(milliseconds: int) -> str:
    return f" ({milliseconds / 1000:.1f} s)" if milliseconds >= 1000 else ""


def facts_of(result: RunResult) -> list[str]:
    usage = result.usage
    return [
        count(result.turns, "turn"),
        f"{count(len(result.changes), 'file')} changed"
        + (" and rolled back" if result.rolled_back else "")
        + (" in a dry run" if result.dry_run else ""),
        f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out",
        *([] if usage.cost_usd is None else [dollars(usage.cost_usd)]),
        f"{result.duration_ms / 1000:.1f} s",
    ]
