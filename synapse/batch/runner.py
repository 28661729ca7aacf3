"""Validates a batch whole, and then runs it with a fixed number of workers."""

import asyncio
import signal
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

from synapse.batch import tasks
from synapse.batch.results_file import file_name
from synapse.batch.tasks import Line, Shard
from synapse.batch.workspaces import TaskWorkspaces
from synapse.config.process_env import ProcessEnv
from synapse.core.errors import Interrupted, InvalidError, explain, precedence
from synapse.core.events import Emit, Event
from synapse.core.messages import Json, Usage
from synapse.core.result import RunResult
from synapse.core.text import one_line
from synapse.policy import paths
from synapse.policy.rules import READERS, WRITERS
from synapse.runtime.config import lowest, resolve_config
from synapse.runtime.live_models import connect_main, require_prices
from synapse.runtime.options import Attachment, RunOptions, Task
from synapse.runtime.overrides import apply_overrides
from synapse.runtime.run import Run
from synapse.session import sessions
from synapse.store.files import remove_tree
from synapse.workspace.files import real
from synapse.workspace.location import find_root

_MAX_NAMED = 20


@dataclass
class BatchSummary:
    tasks: int = 0
    """In this shard."""
    skipped: int = 0
    statuses: Counter[str] = field(default_factory=Counter)
    usage: Usage = field(default_factory=lambda: Usage(cost_usd=0))
    failures: list[tuple[str, str, str]] = field(default_factory=list)
    """The id, status and cause of the first few."""
    gravest: RunResult = field(default_factory=RunResult)

    def add(self, key: str, result: RunResult) -> None:
        self.statuses[result.status] += 1
        self.usage += result.usage if result.turns else Usage(cost_usd=0)
        if result.error and len(self.failures) < _MAX_NAMED:
            self.failures.append((key, result.status, one_line(result.error.message)))
        self.gravest = min(self.gravest, result, key=lambda each: precedence(each.status))

    def to_json(self) -> Json:
        return {
            "type": "batch",
            "version": 1,
            "status": self.gravest.status,
            "exit_code": self.gravest.exit_code,
            "tasks": self.tasks,
            "skipped": self.skipped,
            "not_run": self.tasks - self.skipped - self.statuses.total(),
            "statuses": dict(self.statuses),
            "usage": vars(self.usage),
        }


@dataclass
class Batch:
    workspaces: TaskWorkspaces
    options: RunOptions
    file: BinaryIO
    shard: Shard
    ephemeral: bool
    summary: BatchSummary = field(default_factory=BatchSummary)
    _runs: set[Run] = field(default_factory=set)
    _preparing: set[asyncio.Task[None]] = field(default_factory=set)
    _signal: int | None = None

    def validate(self, name: str) -> list[str]:
        """Every line, also those of other shards, so that all agree. Gives this shard's ids."""
        numbers, problems = dict[str, int](), list[str]()
        for number, data in tasks.numbered_lines(self.file):
            try:
                line = tasks.parse(data)
                if (first := numbers.setdefault(line.key, number)) != number:
                    raise ValueError(f"the id {line.key!r} is already on line {first}")
                if line.model_fields_set - {"id", "prompt"}:
                    self._options_for(line, self.workspaces.check(line))
            except (ValueError, InvalidError) as error:
                hint = error.hint if isinstance(error, InvalidError) else None
                problems.append(f"line {number}: {str(error).rstrip('.')}. {hint or ''}".strip())
            if len(problems) == _MAX_NAMED or len(data) > tasks.MAX_LINE_BYTES:
                break
        if problems or not numbers:
            message = f"{name}, {' '.join(problems)}" if problems else f"{name} holds no task."
            raise InvalidError("input", message, hint="Nothing was run.")
        return list(filter(self.shard.holds, numbers))

    async def check_the_provider(self, emit: Emit) -> None:
        """What would fail every task is said once, and before the first."""
        env = self.workspaces.env
        config = resolve_config(env, self.options)
        async with AsyncExitStack() as stack:
            connection = await connect_main(env, config, emit, stack)
            if self.options.max_cost:
                await require_prices(connection.providers)

    async def run(
        self,
        jobs: int,
        done: set[str],
        attachments: Sequence[Attachment],
        patch_prefix: str,
        on_event: Callable[[Line, Event], None],
        on_result: Callable[[Json], None],
    ) -> None:
        async def work(waiting: Iterator[Line]) -> None:
            while self._signal is None and (line := next(waiting, None)):
                patch = Path(f"{patch_prefix}{file_name(line.key)}.patch")
                task = Task(line.prompt, attachments)
                result = await self._carry_out(line, task, patch, partial(on_event, line))
                self.summary.add(line.key, result)
                kept = str(patch) if patch.exists() else None
                on_result({**result.to_json(), "id": line.id, "patch": kept})

        waiting = self._waiting(done)
        workers = [asyncio.create_task(work(waiting)) for _ in range(jobs)]
        await asyncio.wait(workers, return_when=asyncio.FIRST_EXCEPTION)
        if failed := [worker for worker in workers if worker.done() and worker.exception()]:
            self.interrupt(signal.SIGTERM)  # Results can no longer be kept.
            await asyncio.gather(*workers, return_exceptions=True)
            failed[0].result()
        if self._signal:
            self.summary.gravest = RunResult().failed(Interrupted(self._signal))

    def interrupt(self, signal_number: int) -> None:
        if self._signal is None:
            self._signal = signal_number
            for run in self._runs:
                run.interrupt(signal_number)
            for worker in self._preparing:
                worker.cancel()

    def _waiting(self, done: set[str]) -> Iterator[Line]:
        for _, data in tasks.numbered_lines(self.file):
            if self.shard.holds((line := tasks.parse(data)).key) and line.key not in done:
                yield line

    async def _carry_out(self, line: Line, task: Task, patch: Path, listener: Emit) -> RunResult:
        try:
            self.options.shared_limits.refuse_if_spent()
            patch.unlink(missing_ok=True)
            async with AsyncExitStack() as stack:
                env = await self._enter(line, stack)
                options = replace(self._options_for(line, env), patch=str(patch))
                opened = (
                    sessions.ephemeral_session(env)
                    if self.ephemeral
                    else sessions.open_session(env)
                )
                session = replace(stack.enter_context(opened), makes_room=False)
                self._runs.add(run := Run(env, options, session, listener))
                stack.callback(self._runs.remove, run)
                result = await run.execute(task.read)
                if patch.exists() and result.status not in ("paused", "interrupted"):
                    remove_tree(session.checkpoints.folder)  # The patch holds it all.
                return result
        except Exception as error:
            redact = self.workspaces.env.redactor()
            return redact(RunResult().failed(explain(error)))

    async def _enter(self, line: Line, stack: AsyncExitStack) -> ProcessEnv:
        """A clone has no run yet that a signal could interrupt."""
        worker = asyncio.current_task()
        assert worker is not None
        self._preparing.add(worker)
        try:
            return await stack.enter_async_context(self.workspaces.entering(line))
        except asyncio.CancelledError:
            raise Interrupted(self._signal or signal.SIGTERM) from None
        finally:
            self._preparing.remove(worker)

    def _options_for(self, line: Line, env: ProcessEnv) -> RunOptions:
        """An added directory that the task lies in is only the place that it was allowed to be."""
        added = [name for name in self.options.add_dirs if not env.cwd.is_relative_to(real(name))]
        options = replace(self.options, add_dirs=added, max_cost=None)
        options = apply_overrides(env, self._bound_from_outside(options, env), line)
        return replace(options, max_cost=lowest(options.max_cost, self.options.max_cost))

    def _bound_from_outside(self, options: RunOptions, env: ProcessEnv) -> RunOptions:
        """A task with a root of its own inside the workspace is still held to the outer rules."""
        outer, root = resolve_config(self.workspaces.env, self.options), find_root(env.cwd)
        if root == outer.root or not any(map(root.is_relative_to, outer.roots)):
            return options

        def anchored(glob: str) -> list[str]:
            return [each for top in outer.roots for each in paths.seen_from(top, glob, root)]

        on_paths = [r for r in (*outer.rules.deny, *outer.rules.ask) if r.names(*READERS, *WRITERS)]
        denied = [
            f"{r.tool}({glob})" for r in on_paths if r.pattern for glob in anchored(r.pattern)
        ]
        return replace(
            options,
            deny=(*options.deny, *outer.project.permissions.deny, *denied),
            protect=(
                *options.protect,
                *(each for glob in outer.protect for each in anchored(glob)),
            ),
        )
