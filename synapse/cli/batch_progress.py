"""Shows a batch's progress on stderr: a bar on a terminal, and one line a task elsewhere."""

from typing import TYPE_CHECKING

from synapse.batch.summary import BatchSummary
from synapse.cli import output
from synapse.cli.progress import PlainProgress, Verbosity
from synapse.config.process_env import ProcessEnv
from synapse.core.events import Event, Warned
from synapse.core.result import RunResult
from synapse.core.text import dollars, escape_for_logs, format_count, one_line

if TYPE_CHECKING:
    from rich.progress import Progress

_MAX_WARNINGS = 100


class BatchProgress(PlainProgress):
    """Progress for many tasks at once. Each line starts with the id of its task."""

    def __init__(self, env: ProcessEnv, summary: BatchSummary, verbosity: Verbosity) -> None:
        # Each task is shown one level more quietly than a single run would be.
        task_verbosity = Verbosity.NORMAL if verbosity is Verbosity.VERBOSE else Verbosity.QUIET
        super().__init__(task_verbosity)
        self._summary = summary
        self._is_quiet = verbosity is Verbosity.QUIET
        self._current_task = ""
        self._shown_warnings: set[str] = set()
        self._bar: Progress | None = None
        if not self._is_quiet and output.can_draw_on_stderr(env):
            self._bar = _create_bar(summary)

    def __enter__(self) -> "BatchProgress":
        if self._bar:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()

    def show_task_event(self, key: str, event: Event) -> None:
        """Show an event of the task with the id `key`.

        A warning that several tasks have is shown only once. Each result still lists it.
        """
        if isinstance(event, Warned):
            if event.message in self._shown_warnings or len(self._shown_warnings) == _MAX_WARNINGS:
                return
            self._shown_warnings.add(event.message)
        self._current_task = key
        self.show(event)

    def task_finished(self, key: str, result: RunResult) -> None:
        """Advance the bar, and print the task's outcome unless the bar says all there is."""
        self._current_task = key
        summary = self._summary
        finished = summary.skipped + summary.statuses.total()
        if self._bar:
            self._bar.update(self._bar.task_ids[0], completed=finished)
        proof = _proof_text(result)
        if not self._is_quiet and (self._bar is None or result.status != "completed" or proof):
            line = f"{result.status} ({finished:,} of {summary.tasks:,})"
            self.print_line(f"{line}: {proof}" if proof else line, "")

    def print_line(self, text: str, style: str) -> None:
        text = f"{one_line(self._current_task)}: {text}"
        if self._bar:
            self._bar.console.print(
                escape_for_logs(text), markup=False, highlight=False, emoji=False
            )
        else:
            output.note(text)


def summary_text(summary: BatchSummary) -> str:
    """Format a finished batch: a table of its failures, if any, and a table of its totals."""
    counts = {
        **summary.statuses,
        "skipped": summary.skipped,
        "not run": summary.not_run,
        "verified": summary.verified,
        "attempts": summary.attempts,
    }
    usage = summary.usage
    totals = [[name, f"{number:,}"] for name, number in counts.items() if number]
    totals.append(["tokens", f"{usage.input_tokens:,} in, {usage.output_tokens:,} out"])
    totals.append(["cost", dollars(usage.cost_usd)])
    failures = [[one_line(key, 60), status, cause] for key, status, cause in summary.failures]
    return "\n\n".join(output.table_text(rows) for rows in (failures, totals) if rows)


def _proof_text(result: RunResult) -> str:
    """Say what a strict task proved or what is doubted, and how many attempts it made."""
    parts = []
    if proof := result.describe_proof():
        parts.append(proof)
    if result.doubts:
        parts.append(f"doubt: {one_line(result.doubts[0].message)}")
    if result.attempts:
        parts.append(f"({format_count(len(result.attempts), 'attempt')})")
    return " ".join(parts)


def _create_bar(summary: BatchSummary) -> "Progress":
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    bar = Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    bar.add_task("tasks", total=summary.tasks, completed=summary.skipped)
    return bar
