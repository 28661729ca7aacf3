"""Connects a batch to this process: its file, its signals, its stdout and its progress."""

import asyncio
import shutil
import signal
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from synapse.batch.results_file import ResultsFile
from synapse.batch.runner import Batch
from synapse.batch.tasks import Shard, TaskLine
from synapse.batch.workspaces import TaskWorkspaces
from synapse.cli import output, signals, step_summary
from synapse.cli.batch_progress import BatchProgress, table
from synapse.cli.common import reading
from synapse.cli.invocation import Invocation
from synapse.cli.progress import PlainProgress
from synapse.cli.task_input import TaskInput
from synapse.core.events import Event, TextStreamed
from synapse.core.messages import Json
from synapse.providers.shared_limits import SharedLimits
from synapse.runtime.config import resolve_config
from synapse.session.log import new_session_id
from synapse.store.files import make_private_folder


def run_batch(
    invocation: Invocation, file: Path, jobs: int, shard: str, out: Path | None, repos: list[str]
) -> int:
    env = invocation.for_many()
    options = replace(
        invocation.options, dry_run=True, shared_limits=SharedLimits(invocation.options.max_cost)
    )
    workspaces, warn = (
        TaskWorkspaces(env, resolve_config(env, options).roots, repos),
        PlainProgress(-1).show,
    )
    loop, summary = asyncio.new_event_loop(), step_summary.opened(env)
    with ExitStack() as stack:
        batch = Batch(
            workspaces, options, _spooled(file, stack), Shard.parse(shard), invocation.ephemeral
        )
        keys = batch.validate(str(file))
        given = loop.run_until_complete(TaskInput([], invocation.files, False).read(warn))
        loop.run_until_complete(batch.check_provider(warn))
        record = ResultsFile(out.absolute(), workspaces.roots[0], stack) if out else None
        done = record.completed_ids() if record else set()
        batch.summary.tasks, batch.summary.skipped = len(keys), len(done.intersection(keys))
        if record:
            prefix = record.patch_prefix
            batch.options = replace(options, left_out=record.output_globs)
        else:
            make_private_folder(folder := env.data_dir / "batches" / new_session_id())
            prefix = f"{folder}/"
        progress = stack.enter_context(BatchProgress(env, batch.summary, invocation.verbosity))
        printer = _Printer(batch, record, invocation.form, progress)
        signals.handle(lambda number: loop.call_soon_threadsafe(batch.interrupt, number))
        loop.run_until_complete(
            batch.run(jobs, done, given.attachments, prefix, printer.event, printer.result)
        )
    if invocation.form:
        results = {} if record or invocation.form == "jsonl" else {"results": printer.kept}
        output.write(output.STDOUT, output.json_line(batch.summary.to_json() | results))
    if invocation.verbosity >= 0:
        output.note(table(batch.summary))
    step_summary.add(
        summary, f"batch {batch.summary.most_severe.status}", {"": table(batch.summary)}
    )
    return batch.summary.most_severe.exit_code


class _Printer:
    def __init__(
        self, batch: Batch, record: ResultsFile | None, form: str | None, progress: BatchProgress
    ) -> None:
        self.kept: list[Json] = []
        self._batch = batch
        self._record = record
        self._form = form
        self._progress = progress
        self._sequence = 0

    def event(self, line: TaskLine, event: Event) -> None:
        self._progress.event(line.key, event)
        if self._form == "jsonl" and not isinstance(event, TextStreamed):
            self._print({**event.to_json(), "id": line.id})

    def result(self, result: Json) -> None:
        if self._record:
            self._record.add(result)
        if self._form == "jsonl" or not (self._record or self._form):
            self._print(result)
        elif not self._record:
            self.kept.append(result)
        self._progress.finished(str(result["id"]), result["status"])

    def _print(self, document: Json) -> None:
        self._sequence += 1
        numbered = {**document, "seq": self._sequence} if self._form else document
        if not output.write(output.STDOUT, output.json_line(numbered)):
            self._batch.interrupt(signal.SIGPIPE)


def _spooled(file: Path, stack: ExitStack) -> BinaryIO:
    """A copy, since a pipe can be read only once and a file may be edited meanwhile."""
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    with reading(file) as source:
        shutil.copyfileobj(source, copy)
    return copy
