"""A run's work: set everything up in order, and start the agent."""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from synapse.agent.authority import FULL_ACCESS_WARNING, Approver, Authority, PausingApprover
from synapse.agent.limits import Budget
from synapse.agent.loop import Agent, Model
from synapse.agent.steering import Steering
from synapse.agent.tool import Tool
from synapse.checkpoints import history
from synapse.config import legacy_home
from synapse.config.process_env import ProcessEnv
from synapse.config.providers import Provider, secrets_of
from synapse.core.errors import Blocked, GaveUp
from synapse.core.events import RunStarted, Warned
from synapse.core.messages import ToolCall, UserMessage
from synapse.core.modes import Mode
from synapse.delegation.findings import findings_in
from synapse.providers.http import warm_up
from synapse.runtime import admission, private_copy, prompt, records
from synapse.runtime.backends import choose_backends
from synapse.runtime.bench import Bench
from synapse.runtime.build import assemble
from synapse.runtime.config import RunConfig
from synapse.runtime.connection import connect, refuse_unpriced
from synapse.runtime.context import AgentContext, RunContext
from synapse.runtime.models import LiveModels, with_profile_model
from synapse.runtime.options import ReadTask, RunOptions
from synapse.runtime.replay import ReplayModels
from synapse.runtime.result import ResultBuilder
from synapse.runtime.resume import ResumePlan, whole_task
from synapse.runtime.servers import server_tools
from synapse.runtime.shells import Shells
from synapse.runtime.workspace import open_workspace
from synapse.session.records import RunRecord
from synapse.session.sessions import Session
from synapse.store.audit import AuditLog
from synapse.verify.schema import Schema

if TYPE_CHECKING:
    from synapse.browser.request import BrowseRequest


class Work:
    """Its attributes say how far it came, for the run to clean up."""

    def __init__(
        self,
        env: ProcessEnv,
        options: RunOptions,
        session: Session,
        ledger: ResultBuilder,
        approver: Approver | None,
        replay: ReplayModels | None,
    ) -> None:
        self.options = options
        self.steering = Steering()
        self.audit: AuditLog | None = None
        self.workshop: Shells | None = None
        """Set once the run is in the session's log."""
        self.position = 0
        """Of its prompt there."""
        self._env = env
        self._session = session
        self._ledger = ledger
        self._approver = approver
        self._replay = replay
        self._can_resume = bool(session.log.path or replay)
        self._seat: AgentContext | None = None
        self._agent: Agent | None = None
        self._schema: Schema | None = None

    async def do(self, config: RunConfig, read_task: ReadTask, cleanup: AsyncExitStack) -> None:
        ledger, state = self._ledger, self._session.state
        limits = replace(config.limits, tokens=None, cost=None) if self._replay else config.limits
        budget = Budget(limits, ledger)
        task = await read_task(ledger.emit)
        opening = ResumePlan.of(state, task, self.options)
        config = self._admit(config, opening)
        chain, model = await self._connect(config, cleanup)
        routes = LiveModels(self._env, config, chain, ledger, self._replay, self.options)
        await routes.try_the_reviewer()
        commons, git = await self._set_up(routes, cleanup)

        workspace, log, window = (
            commons.workshop.workspace,
            commons.log,
            chain[0].quirks.context_window,
        )
        approver = (
            PausingApprover(opening.approved, opening.waiting)
            if self.options.pause
            else self._approver
        )
        request = prompt.request(task, workspace.outputs, window)
        bench, browser = Bench(commons.workshop), None
        if browse := self.options.browse:  # `browse` is shown a page, and nothing of the project.
            browser, page = await self._open_browser(bench, browse, commons.audit, cleanup)
            situation, request = "", UserMessage(f"{request.text}\n\n{page}")
        else:
            situation = prompt.environment(workspace, self.options, chain, bool(approver), git)
        calls = self._begin(commons, opening, request)
        self._seat = AgentContext(
            commons=commons,
            bench=bench,
            model=model,
            window=window,
            task=whole_task(state, situation),
            topic=state.active(RunRecord)[-1].prompt or whole_task(state).text,
            authority=Authority(
                workspace.policy, approver, workspace.env.cwd, ledger.emit, ledger.redact
            ),
            budgets=[budget],
            log=log,
            ledger=ledger,
            opening=opening,
            browser=browser,
        )
        await self._start(self._seat, calls, opening.message(state, situation, request))

    async def stop_jobs(self) -> None:
        """The findings are noted only then, since a sub-agent can add one until it has stopped."""
        if self.steering.unheard:
            self._ledger.emit(Warned("The run ended before the model was told what you last said."))
        if self._seat:
            jobs = self._seat.jobs
            if names := [
                job.handle for job in jobs.table.values() if job.running and job.record.profile
            ]:
                self._ledger.emit(Warned(f"These were stopped unfinished: {', '.join(names)}."))
            await jobs.close()
            self._ledger.update(findings=self._seat.commons.findings.all())

    def note_the_answer(self) -> Blocked | None:
        """Returns the error to end with, if a call needed an approval that nobody could give."""
        if self._agent is None:
            return None
        answer = self._agent.conversation.answer
        self._ledger.update(answer=self._ledger.result.answer or answer)
        with suppress(ValueError):
            self._ledger.update(output=self._schema and self._schema.read(answer))
        return self._agent.pipeline.authority.unanswered

    def _admit(self, config: RunConfig, opening: ResumePlan) -> RunConfig:
        ledger, state = self._ledger, self._session.state
        if opening.continued:
            self.options, config = admission.as_before(self._env, self.options, state, ledger.emit)
        ledger.update(dry_run=config.dry_run, findings=findings_in(state, config.root))
        admission.admit(config, opening, state, ledger.emit, can_resume=self._can_resume)
        if self.options.output_schema is not None:
            self._schema = Schema(self.options.output_schema)
        return config

    async def _connect(
        self, config: RunConfig, cleanup: AsyncExitStack
    ) -> tuple[Sequence[Provider], Model]:
        env, ledger = self._env, self._ledger
        if advice := legacy_home.advice(env, config.settings):
            ledger.emit(Warned(advice))
        chain: Sequence[Provider]
        model: Model
        if self._replay:
            chain, model = [self._replay.provider], self._replay
            ledger.listeners.append(self._replay.observe)
        else:
            options = with_profile_model(self.options, config)
            chain, model = await connect(env, config.settings, options, ledger.emit, cleanup)
        prefix = str(private_copy.prefix_in(self._session.folder)) if config.dry_run else ""
        self._session.log.redact = ledger.redact = env.redactor(secrets_of(chain), drop=prefix)
        ledger.update(provider=chain[0].name, model=chain[0].model)
        if config.limits.cost:
            await refuse_unpriced(chain)
        return chain, model

    def _open_audit(self, config: RunConfig, provider: Provider) -> AuditLog:
        audit, root = self._session.audit(self._env), str(config.root)
        facts = {"provider": provider.name, "model": provider.model, "mode": config.mode}
        facts |= {"profile": config.extensions.profile.name}
        audit.record(
            "run.started", workspace=root, **facts, plugins=config.extensions.pins, sync=False
        )
        self._ledger.update(session_id=self._session.log.id, workspace=root)
        self.audit = audit
        return audit

    async def _set_up(self, routes: LiveModels, cleanup: AsyncExitStack) -> tuple[RunContext, str]:
        """Also gives the state of git, which is read while the sandbox is probed."""
        env, session, ledger = self._env, self._session, self._ledger
        config, provider = routes.config, routes.chain[0]
        audit = self._open_audit(config, provider)
        await history.recover(env, session, ledger.emit)
        workspace = await open_workspace(
            env, config, session.folder, ledger.redact, audit.record, cleanup
        )
        workspace = (
            await private_copy.copied(workspace, self.options.left_out)
            if config.dry_run
            else workspace
        )
        keys = [value for _, value in secrets_of(routes.chain)]
        backends, git, _ = await asyncio.gather(
            choose_backends(workspace, keys, ledger.emit, cleanup),
            prompt.git_state(workspace, is_new=not session.state.records),
            warm_up(),
        )
        ledger.update(sandbox=(sandbox := backends.sandbox))
        root = str(config.root)
        ledger.emit(
            RunStarted(session.log.id, provider.name, provider.model, config.mode, sandbox, root)
        )
        if config.mode is Mode.FULL_ACCESS and not config.is_confined:
            ledger.emit(Warned(FULL_ACCESS_WARNING))
        workshop = Shells(workspace, backends, session)
        await workshop.warn_of_idle_globs(ledger.emit)
        foreign = await server_tools(workshop, audit.record, ledger.emit, cleanup)
        commons = RunContext(
            workshop,
            foreign,
            self.options,
            self._schema,
            routes,
            session.log,
            audit,
            self._can_resume,
            self.steering,
        )
        return commons, git

    async def _open_browser(
        self, bench: Bench, request: "BrowseRequest", audit: AuditLog, cleanup: AsyncExitStack
    ) -> tuple[Tool[Any], str]:
        from synapse.runtime.browsing import open_browser

        cleanup.push_async_callback(bench.shell.close)  # Also if the page cannot be opened.
        return await open_browser(bench, request, audit.record, self._ledger.emit, cleanup)

    def _begin(
        self, commons: RunContext, opening: ResumePlan, request: UserMessage
    ) -> Sequence[ToolCall]:
        """Enter the run in the session's log. Returns the open calls that are still to be made."""
        workshop, log, emit = commons.workshop, commons.log, self._ledger.emit
        workspace, tracker, provider = workshop.workspace, workshop.tracker, commons.routes.chain[0]
        if opening.continued:
            position = opening.continued[0]
            tracker.earlier, news = history.carried_over(
                self._session, position, tracker.root, emit
            )
            workshop.news += news
        self.position = records.begin(log, workspace, self.options, provider, opening, request)
        self.workshop = workshop
        self._ledger.listeners += [workshop.hear, partial(records.note, log)]
        results, calls = opening.settle_calls(
            workspace.outputs.salvage(), commons.audit.record, emit
        )
        log.write(*results)
        return calls

    async def _start(
        self, seat: AgentContext, calls: Sequence[ToolCall], message: UserMessage
    ) -> None:
        self._agent = agent = assemble(seat)
        try:
            if calls:
                await agent.pipeline.run(calls, agent.conversation.add)
            await agent.run(message)
        except GaveUp as gave_up:
            if seat.ending is None:
                raise
            self._ledger.update(answer=gave_up.reason)  # It was told to end so, with a summary.
            raise seat.ending from None
