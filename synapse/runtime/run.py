"""One run, from its options to its result. However it ends, it cleans up and reports."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import asdict, replace
from pathlib import Path

from synapse import __version__
from synapse.agent.authority import FULL_ACCESS_WARNING, Approver, Authority
from synapse.agent.limits import Budget
from synapse.agent.loop import Agent, Model
from synapse.config import legacy_home, settings
from synapse.config.host import Host
from synapse.config.providers import Provider, secrets_of
from synapse.core.clock import Stopwatch
from synapse.core.errors import (
    GaveUp,
    Interrupted,
    InvalidError,
    SynapseError,
    explain,
    gravest,
)
from synapse.core.events import Emit, RunStarted, Warned
from synapse.core.messages import Json
from synapse.core.modes import Mode
from synapse.core.redaction import Redactor, secrets_in
from synapse.core.result import RunResult
from synapse.runtime import briefing
from synapse.runtime.assembly import assemble
from synapse.runtime.backends import choose_backends
from synapse.runtime.connection import connect, refuse_unpriced
from synapse.runtime.ledger import Ledger
from synapse.runtime.options import RunOptions, Task
from synapse.runtime.site import open_site
from synapse.runtime.terms import Terms, refuse_unfit_workspace, settle
from synapse.runtime.workshop import Workshop
from synapse.store.audit import AuditLog
from synapse.store.session import SessionLog, new_session_id
from synapse.verify.schema import Schema

_GRACE_SECONDS = 5
ReadTask = Callable[[Emit], Awaitable[Task]]
"""Reading the task can take long and can warn, so it is part of the run."""


class Run:
    def __init__(
        self,
        host: Host,
        options: RunOptions,
        listener: Emit,
        approver: Approver | None = None,
        stand_in: tuple[Sequence[Provider], Model] | None = None,
    ) -> None:
        """`stand_in` takes the place of the configured provider, as the demo's script does."""
        self.error: SynapseError | None = None
        self._host = host
        self._options = options
        self._approver = approver
        self._stand_in = stand_in
        self._ledger = Ledger(listener)
        self._errors: list[SynapseError] = []
        self._logs: tuple[SessionLog, AuditLog] | None = None
        self._working: asyncio.Task[None] | None = None

    def interrupt(self, signal_number: int) -> None:
        """Stop the work. Processes are still ended, and the logs closed."""
        if self._working and not self._working.cancelling() and self._working.cancel():
            self._errors.append(Interrupted(signal_number))

    async def execute(self, read_task: ReadTask) -> RunResult:
        stopwatch, cleanup = Stopwatch(), AsyncExitStack()
        try:
            await self._interruptibly(self._work_in_time(read_task, cleanup))
        finally:
            try:
                await cleanup.aclose()
            except Exception as error:
                self._errors.append(explain(error))
        self._ledger.note(duration_ms=stopwatch.ms)
        return self._conclude()

    async def _interruptibly(self, work: Coroutine[None, None, None]) -> None:
        self._working = asyncio.create_task(work)
        try:
            await self._working
        except asyncio.CancelledError:
            if not any(isinstance(error, Interrupted) for error in self._errors):
                raise
        except Exception as error:
            self._errors.append(explain(error))

    async def _work_in_time(self, read_task: ReadTask, cleanup: AsyncExitStack) -> None:
        terms = settle(self._host, self._options)
        refuse_unfit_workspace(self._host, terms)
        try:
            async with asyncio.timeout(terms.caps.seconds) as deadline:
                await self._work(terms, read_task, cleanup)
        except TimeoutError:
            if not deadline.expired():
                raise
            raise terms.caps.reached("timeout") from None

    async def _work(self, terms: Terms, read_task: ReadTask, cleanup: AsyncExitStack) -> None:
        host, options, ledger = self._host, self._options, self._ledger
        budget = Budget(terms.caps, lambda: ledger.result)
        task = await read_task(ledger.emit)
        if not task.prompt.strip():
            raise InvalidError(
                "usage", "The prompt is empty.", hint='Give the task: synapse exec "fix the build"'
            )
        schema = None if options.output_schema is None else Schema(options.output_schema)
        chain, model = await self._connect(terms.settings, cleanup)
        if terms.caps.cost:
            await refuse_unpriced(chain)
        provider, mode, root = chain[0], terms.mode, terms.root

        session_id = new_session_id()
        session, audit = self._open_logs(session_id, provider, mode, root)
        folder, keys = host.run_folder(session_id), [value for _, value in secrets_of(chain)]
        site = await open_site(host, terms, folder, ledger.redact, audit.record, cleanup)
        backends = await choose_backends(site, keys, ledger.emit, cleanup)
        ledger.note(sandbox=backends.sandbox)
        ledger.emit(
            RunStarted(session_id, provider.name, provider.model, mode, backends.sandbox, str(root))
        )
        if mode is Mode.FULL_ACCESS:
            ledger.emit(Warned(FULL_ACCESS_WARNING))

        workshop = Workshop(site, backends)
        await workshop.warn_of_idle_globs(ledger.emit)
        situation = await briefing.environment(site, options, self._approver is not None)
        request = briefing.request(task, site.outputs, provider.quirks.context_window)
        request = replace(request, text=f"{situation}\n\n{request.text}")
        agent = assemble(
            model=model,
            window=provider.quirks.context_window,
            task=request,
            budget=budget,
            workshop=workshop,
            options=options,
            schema=schema,
            authority=Authority(site.policy, self._approver, ledger.emit),
            session=session,
            audit=audit,
            emit=ledger.emit,
        )
        cleanup.push_async_callback(self._take_stock, agent, workshop, schema)
        try:
            await agent.run(request)
        except GaveUp as gave_up:
            if budget.ending is None:
                raise
            ledger.note(answer=gave_up.reason)  # It was told to end this way, with a summary.
            raise budget.ending from None

    async def _connect(
        self, config: settings.Settings, cleanup: AsyncExitStack
    ) -> tuple[Sequence[Provider], Model]:
        host, ledger = self._host, self._ledger
        if advice := legacy_home.advice(host, config):
            ledger.emit(Warned(advice))
        chain, model = self._stand_in or await connect(
            host, config, self._options, ledger.emit, cleanup
        )
        ledger.redact = Redactor([*secrets_in(host.env).items(), *secrets_of(chain)])
        ledger.note(provider=chain[0].name, model=chain[0].model)
        return chain, model

    def _open_logs(
        self, session_id: str, provider: Provider, mode: Mode, root: Path
    ) -> tuple[SessionLog, AuditLog]:
        host, redact = self._host, self._ledger.redact
        facts: Json = {
            "workspace": str(root),
            "provider": provider.name,
            "model": provider.model,
            "mode": mode,
        }
        audit = AuditLog(host.audit_file, session_id, redact, host.audit_file_bytes)
        audit.record("run.started", **facts)
        session = SessionLog(host.session_file(session_id), redact)
        options = asdict(self._options)
        session.begin(
            id=session_id, synapse=__version__, cwd=str(host.cwd), options=options, **facts
        )
        self._ledger.note(session_id=session_id)
        self._logs = session, audit
        return self._logs

    async def _take_stock(self, agent: Agent, workshop: Workshop, schema: Schema | None) -> None:
        self._ledger.note(answer=self._ledger.result.answer or agent.conversation.answer)
        with suppress(ValueError):
            self._ledger.note(output=schema and schema.read(agent.conversation.answer))
        if unanswered := agent.pipeline.authority.unanswered:
            self._errors.insert(0, unanswered)  # It is why the model gave up, if it did.
        for refusal in await workshop.shell.close():
            self._ledger.emit(Warned(f"At the end of the run: {refusal}."))
        await self._interruptibly(self._list_changes(workshop))
        if not self._errors:
            await self._interruptibly(workshop.protection.verify())

    async def _list_changes(self, workshop: Workshop) -> None:
        is_late = any(error.kind in ("interrupted", "timeout") for error in self._errors)
        try:
            async with asyncio.timeout(_GRACE_SECONDS if is_late else None):
                self._ledger.note(changes=await workshop.tracker.changes())
        except OSError as error:
            reason = str(error) or "there was no time left"
            self._ledger.emit(Warned(f"The run's changes could not be listed: {reason}."))

    def _conclude(self) -> RunResult:
        if self._logs:
            session, audit = self._logs
            try:
                result = self._result()
                audit.record("run.finished", status=result.status, exit_code=result.exit_code)
                self._ledger.note(audit_head=audit.head)
                session.end(self._result())
            except SynapseError as error:
                self._errors.append(error)
        return self._result()

    def _result(self) -> RunResult:
        self.error, result = gravest(self._errors), self._ledger.result
        return self._ledger.redact(result.failed(self.error) if self.error else result)
