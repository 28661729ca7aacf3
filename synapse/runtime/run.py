"""One run, from its options to its result. However it ends, it cleans up and reports."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import asdict, replace
from pathlib import Path

from synapse import __version__
from synapse.agent.authority import FULL_ACCESS_WARNING, Approver, Authority
from synapse.agent.loop import Agent, Model
from synapse.config import legacy_home, settings
from synapse.config.host import Host
from synapse.config.providers import Provider, secrets_of
from synapse.core.clock import Stopwatch
from synapse.core.errors import (
    Interrupted,
    InvalidError,
    LimitReached,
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
from synapse.runtime.connection import connect
from synapse.runtime.ledger import Ledger
from synapse.runtime.options import RunOptions, Task
from synapse.runtime.site import choose_backends, open_site, refuse_unfit_workspace
from synapse.sandbox.shell import Shell
from synapse.store.audit import AuditLog
from synapse.store.session import SessionLog, new_session_id
from synapse.verify.schema import Schema
from synapse.workspace.changes import ChangeTracker
from synapse.workspace.location import find_root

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
        """Stop the work. Clean-up is never interrupted."""
        if self._working and not self._working.cancelling() and self._working.cancel():
            self._errors.append(Interrupted(signal_number))

    async def execute(self, read_task: ReadTask) -> RunResult:
        stopwatch, cleanup = Stopwatch(), AsyncExitStack()
        self._working = asyncio.create_task(self._work_in_time(read_task, cleanup))
        try:
            await self._working
        except asyncio.CancelledError:
            if not any(isinstance(error, Interrupted) for error in self._errors):
                raise
        except Exception as error:
            self._errors.append(explain(error))
        finally:
            try:
                await cleanup.aclose()
            except Exception as error:
                self._errors.append(explain(error))
        self._ledger.note(duration_ms=stopwatch.ms)
        return self._conclude()

    async def _work_in_time(self, read_task: ReadTask, cleanup: AsyncExitStack) -> None:
        try:
            async with asyncio.timeout(self._options.timeout) as deadline:
                await self._work(read_task, cleanup)
        except TimeoutError:
            if not deadline.expired():
                raise
            message = f"The run was not finished in {self._options.timeout:g} s."
            raise LimitReached("timeout", message, hint="Raise --timeout.") from None

    async def _work(self, read_task: ReadTask, cleanup: AsyncExitStack) -> None:
        host, options, ledger = self._host, self._options, self._ledger
        config = settings.load(host.config_file)
        mode = Mode.AUTO if options.read_only else options.mode or config.permissions.mode
        root = find_root(host.cwd)
        refuse_unfit_workspace(host, root, mode)
        task = await read_task(ledger.emit)
        if not task.prompt.strip():
            raise InvalidError(
                "usage", "The prompt is empty.", hint='Give the task: synapse exec "fix the build"'
            )
        schema = None if options.output_schema is None else Schema(options.output_schema)
        chain, model = await self._connect(config, cleanup)
        provider = chain[0]

        session_id = new_session_id()
        session, audit = self._open_logs(session_id, provider, mode, root)
        folder = host.run_folder(session_id)
        site = await open_site(host, root, folder, options.read_only, ledger.redact, cleanup)
        backends = await choose_backends(site, options, mode, [v for _, v in secrets_of(chain)])
        ledger.note(sandbox=backends.sandbox)
        ledger.emit(
            RunStarted(session_id, provider.name, provider.model, mode, backends.sandbox, str(root))
        )
        if mode is Mode.FULL_ACCESS:
            ledger.emit(Warned(FULL_ACCESS_WARNING))

        shell = Shell(backends.commands, site.outputs)
        tracker = ChangeTracker(site.git, site.boundary)
        authority = Authority(mode, site.boundary, self._approver, ledger.emit)
        agent = assemble(
            model=model,
            site=site,
            options=options,
            schema=schema,
            authority=authority,
            shell=shell,
            check_backend=backends.checks,
            tracker=tracker,
            session=session,
            audit=audit,
            emit=ledger.emit,
        )
        cleanup.push_async_callback(self._take_stock, agent, shell, tracker, schema)
        situation = await briefing.environment(site, options, mode, self._approver is not None)
        request = briefing.request(task, site.outputs, provider.quirks.context_window)
        await agent.run(replace(request, text=f"{situation}\n\n{request.text}"))

    async def _connect(
        self, config: settings.Settings, cleanup: AsyncExitStack
    ) -> tuple[Sequence[Provider], Model]:
        host, ledger = self._host, self._ledger
        if advice := legacy_home.advice(host):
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
        audit = AuditLog(host.audit_file, session_id, redact)
        audit.record("run.started", **facts)
        session = SessionLog(host.session_file(session_id), redact)
        options = asdict(self._options)
        session.begin(
            id=session_id, synapse=__version__, cwd=str(host.cwd), options=options, **facts
        )
        self._ledger.note(session_id=session_id)
        self._logs = session, audit
        return self._logs

    async def _take_stock(
        self, agent: Agent, shell: Shell, tracker: ChangeTracker, schema: Schema | None
    ) -> None:
        self._ledger.note(answer=agent.conversation.answer)
        with suppress(ValueError):
            self._ledger.note(output=schema and schema.read(agent.conversation.answer))
        if unanswered := agent.pipeline.authority.unanswered:
            self._errors.insert(0, unanswered)  # It is why the model gave up, if it did.
        for refusal in await shell.close():
            self._ledger.emit(Warned(f"In the background: {refusal}."))
        self._ledger.note(changes=await tracker.changes())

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
