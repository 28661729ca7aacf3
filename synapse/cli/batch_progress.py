"""A batch's progress on stderr: a bar on a terminal, and a line a task elsewhere."""

from typing import TYPE_CHECKING

from synapse.batch.summary import BatchSummary
from synapse.cli import output
from synapse.cli.progress import PlainProgress
from synapse.config.process_env import ProcessEnv
from synapse.core.events import Event, Warned
from synapse.core.text import dollars, inert, one_line

if TYPE_CHECKING:
    from rich.progress import Progress

_MAX_WARNINGS = 100


class BatchProgress(PlainProgress):
    def __init__(self, env: ProcessEnv, summary: BatchSummary, verbosity: int) -> None:
        super().__init__(0 if verbosity > 0 else -1)
        self._summary = summary
        self._is_quiet = verbosity < 0
        self._key = ""
        self._warned: set[str] = set()
        self._bar: Progress | None = None
        if not self._is_quiet and output.is_watched(env):
            from rich import console, progress

            columns = (*progress.Progress.get_default_columns(), progress.MofNCompleteColumn())
            screen = console.Console(stderr=True)
            self._bar = progress.Progress(
                *columns, console=screen, transient=True, redirect_stdout=False
            )
            self._bar.add_task("tasks", total=summary.tasks, completed=summary.skipped)

    def __enter__(self) -> "BatchProgress":
        if self._bar:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()

    def event(self, key: str, event: Event) -> None:
        """A warning that every task has is shown once. Each result still holds its own."""
        if isinstance(event, Warned):
            if event.message in self._warned or len(self._warned) == _MAX_WARNINGS:
                return
            self._warned.add(event.message)
        self._key = key
        self.show(event)

    def finished(self, key: str, status: str) -> None:
        summary, self._key = self._summary, key
        number = summary.skipped + summary.statuses.total()
        if self._bar:
            self._bar.update(self._bar.task_ids[0], completed=number)
        if not self._is_quiet and (self._bar is None or status != "completed"):
            self.line(f"{status} ({number:,} of {summary.tasks:,})", "")

    def line(self, text: str, style: str) -> None:
        text = f"{one_line(self._key)}: {text}"
        if self._bar:
            self._bar.console.print(inert(text), markup=False, highlight=False, emoji=False)
        else:
            output.note(text)


def table(summary: BatchSummary) -> str:
    document, usage = summary.to_json(), summary.usage
    counts = {**summary.statuses, "skipped": summary.skipped, "not run": document["not_run"]}
    rows = [[name, f"{number:,}"] for name, number in counts.items() if number]
    rows.append(["tokens", f"{usage.input_tokens:,} in, {usage.output_tokens:,} out"])
    rows.append(["cost", dollars(usage.cost_usd)])
    failures = [[one_line(key, 60), status, cause] for key, status, cause in summary.failures]
    return "\n\n".join(filter(None, map(output.table_text, (failures, rows))))
