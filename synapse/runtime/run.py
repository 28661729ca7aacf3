"""One run, from its options to its result. However it ends, it cleans up and reports."""

import asyncio
from collections.abc import Coroutine, Iterator
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path

from synapse.agent.authority import Approver
from synapse.config.process_env import ProcessEnv
from synapse.core.clock import Stopwatch
from synapse.core.errors import Interrupted, Paused, SynapseError, explain, most_severe
from synapse.core.events import Emit, Warned
from synapse.core.result import RunResult
from synapse.runtime import safeguards
from synapse.runtime.config import resolve_run_config
from synapse.runtime.finalize import Aftermath
from synapse.runtime.options import ReadTask, RunOptions
from synapse.runtime.prepare import Work
from synapse.runtime.replay import ReplayModels
from synapse.runtime.result import ResultBuilder
from synapse.runtime.resume import flags_for
from synapse.session.records import RunRecord
from synapse.session.sessions import Session
from synapse.workspace.destination import Destination

_GRACE_SECONDS = 5
_FAILURES = ("error", "unverified", "blocked", "limit")
"""The statuses that `--rollback-on-failure` acts on. After the others, a resume is expected."""


class Run:
    def __init__(
        self,
        env: ProcessEnv,
        options: RunOptions,
        session: Session,
        listener: Emit,
        approver: Approver | None = None,
        replay: ReplayModels | None = None,
    ) -> None:
        """`replay` takes the place of the configured provider."""
        options = safeguards.of_the_session(options, session.state)
        self.error: SynapseError | None = None
        self._env = env
        self._session = session
        self._replay = replay
        self._ledger = ResultBuilder(listener)
        self._work = Work(env, options, session, self._ledger, approver, replay)
        self._patch_file: Destination | None = None
        self._patch = None if session.state.latest(RunRecord) else b""
        """An earlier run's patch must not pass for a new session's, nor be lost to a resume."""
        self._errors: list[SynapseError] = []
        self._working: asyncio.Task[None] | None = None

    def interrupt(self, signal_number: int) -> None:
        """Stop the work. Processes are still ended, and the logs closed."""
        working = self._working
        if working is None or (not working.cancelling() and working.cancel()):
            self._errors.append(Interrupted(signal_number))

    def steer(self, text: str) -> bool:
        """Tell the model something before its next turn. False if it has no next turn."""
        return self._work.steering.add(text)

    async def execute(self, read_task: ReadTask) -> RunResult:
        stopwatch, cleanup = Stopwatch(), AsyncExitStack()
        try:
            await self._step(self._work_in_time(read_task, cleanup))
            await self._take_stock()
        except Exception as error:
            self._errors.append(explain(error))
        finally:
            try:
                await cleanup.aclose()
            except Exception as error:
                self._errors.append(explain(error))
        self._ledger.update(duration_ms=stopwatch.ms)
        return self._conclude()

    async def _step(self, work: Coroutine[None, None, None]) -> None:
        """A signal or an error ends this step, and the later ones are still taken."""
        self._working = asyncio.create_task(work)
        try:
            await self._working
        except asyncio.CancelledError:
            if not self._is_interrupted:
                raise
        except Exception as error:
            self._errors.append(explain(error))

    @property
    def _is_interrupted(self) -> bool:
        return any(isinstance(error, Interrupted) for error in self._errors)

    async def _work_in_time(self, read_task: ReadTask, cleanup: AsyncExitStack) -> None:
        if self._is_interrupted:
            return
        options = self._work.options
        config = resolve_run_config(self._env, options)
        if options.patch:
            self._patch_file = Destination(Path(options.patch), config.roots)
        async with config.limits.deadline():
            await self._work.do(config, read_task, cleanup)

    async def _take_stock(self) -> None:
        work = self._work
        await work.stop_jobs()
        if unanswered := work.note_the_answer():
            self._errors.insert(0, unanswered)  # It is why the model gave up, if it did.
        if (workshop := work.workshop) is None:
            return
        for refusal in await workshop.close():
            self._ledger.emit(Warned(f"At the end of the run: {refusal}."))
        aftermath = Aftermath(workshop, self._session, self._ledger)
        self._patch = None
        await self._step(self._in_time(aftermath.keep(), "changes could not be listed"))
        protection = workshop.protection.verify(last=True)
        await self._step(self._in_time(protection, "protected paths could not be compared"))
        if aftermath.edits is None:
            return
        error = most_severe(self._errors)
        if self._patch_file:
            await self._step(self._make_patch(aftermath))
        if (
            error
            and error.status in _FAILURES
            and work.options.rollback
            and not work.options.dry_run
        ):
            await aftermath.roll_back(work.position)  # No signal may stop this half way.
        if workshop.tracker.has_begun:
            self._session.prune_checkpoints(self._env)

    async def _in_time(self, step: Coroutine[None, None, None], failure: str) -> None:
        """Whoever sent a signal will not wait long. What is left undone, a resume makes up for."""
        options = self._work.options
        is_late = any(error.kind == "timeout" for error in self._errors)
        is_needed = options.patch or options.rollback
        in_a_hurry = self._is_interrupted or (is_late and not is_needed)
        try:
            async with asyncio.timeout(_GRACE_SECONDS if in_a_hurry else None):
                await step
        except OSError as error:
            message = f"The run's {failure}: {str(error) or 'there was no time left'}."
            if is_needed:
                raise SynapseError("io", message) from error
            self._ledger.emit(Warned(message))

    async def _make_patch(self, aftermath: Aftermath) -> None:
        self._patch = await aftermath.patch(self._work.position)

    def _conclude(self) -> RunResult:
        audit, log = self._work.audit, self._session.log
        with self._noting_errors():
            if self._patch_file and self._patch is not None and self._result().status != "invalid":
                self._patch_file.write(self._patch)
        if self._replay and self._work.workshop:
            self._ledger.update(
                differences=self._replay.report(self._result().status, self._ledger.emit)
            )
        with self._noting_errors():
            if audit:
                result = self._result()
                audit.record("run.finished", status=result.status, exit_code=result.exit_code)
                self._ledger.update(audit_head=audit.head)
        with self._noting_errors():
            if self._work.workshop:
                log.write(self._result(), sync=True)
        return self._result()

    @contextmanager
    def _noting_errors(self) -> Iterator[None]:
        try:
            yield
        except SynapseError as error:
            self._errors.append(error)

    def _result(self) -> RunResult:
        self.error, result = most_severe(self._errors), self._ledger.result
        if isinstance(self.error, Paused):
            flags = flags_for(self.error.pending)
            self.error.hint = f"Go on with: synapse resume {self._session.log.id} {flags}"
        return self._ledger.redact(result.failed(self.error) if self.error else result)
