"""A run's work: set everything up in order, and start the agent."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from synapse import __version__
from synapse.agent.authority import FULL_ACCESS_WARNING, Approver, Authority, Gate
from synapse.agent.limits import Budget
from synapse.agent.loop import Agent, Model
from synapse.agent.steering import Steering
from synapse.agent.tool import Tool
from synapse.config import legacy_home
from synapse.config.host import Host
from synapse.config.providers import Provider, secrets_of
from synapse.core import events
from synapse.core.errors import Blocked, GaveUp, InvalidError, SynapseError
from synapse.core.events import Emit, RunStarted, Warned
from synapse.core.messages import UserMessage
from synapse.core.modes import Mode
from synapse.core.redaction import Redactor, secrets_in
from synapse.core.text import one_line
from synapse.delegation.findings import findings_in
from synapse.runtime import briefing, dry_run, history, safeguards
from synapse.runtime.assembly import assemble
from synapse.runtime.backends import choose_backends
from synapse.runtime.bench import Bench
from synapse.runtime.connection import connect, refuse_unpriced
from synapse.runtime.ledger import Ledger
from synapse.runtime.opening import Opening, whole_task
from synapse.runtime.options import RunOptions, Task
from synapse.runtime.replay import Replay
from synapse.runtime.routes import Routes, routed
from synapse.runtime.seat import Commons, Seat
from synapse.runtime.servers import server_tools
from synapse.runtime.sessions import Session
from synapse.runtime.site import open_site
from synapse.runtime.terms import Terms, refuse_unfit_workspace, settle
from synapse.runtime.workshop import Workshop
from synapse.store.audit import AuditLog
from synapse.store.records import SESSION_VERSION, Began, Header, Noted
from synapse.verify.schema import Schema

if TYPE_CHECKING:
    from synapse.browser.visit import Visit

_LOGGED = (events.ToolFinished, events.ToolDenied, events.CheckFinished, events.FellBack)


class Work:
    """Its attributes say how far it came, for the run to clean up."""

    def __init__(
        self,
        host: Host,
        options: RunOptions,
        session: Session,
        ledger: Ledger,
        approver: Approver | None,
        replay: Replay | None,
    ) -> None:
        self.options = options
        self.steering = Steering()
        self.audit: AuditLog | None = None
        self.workshop: Workshop | None = None
        """Set once the run is in the session's log."""
        self.position = 0
        """Of its prompt there."""
        self._host = host
        self._session = session
        self._ledger = ledger
        self._approver = approver
        self._replay = replay
        self._seat: Seat | None = None
        self._agent: Agent | None = None
        self._schema: Schema | None = None

    async def do(
        self, terms: Terms, read_task: Callable[[Emit], Awaitable[Task]], cleanup: AsyncExitStack
    ) -> None:
        ledger, log, past = self._ledger, self._session.log, self._session.past
        caps = replace(terms.caps, tokens=None, cost=None) if self._replay else terms.caps
        budget = Budget(caps, ledger)
        task = await read_task(ledger.emit)
        opening = Opening.of(past, task, self.options)
        terms = self._go_on_as_before() if opening.continued else terms
        options = self.options
        ledger.note(dry_run=options.dry_run)
        self._admit_extensions(terms, opening)
        self._warn_of_a_dropped_dry_run(opening)
        self._schema = None if options.output_schema is None else Schema(options.output_schema)
        chain, model = await self._connect(terms, cleanup)
        routes = Routes(self._host, terms, chain, ledger, self._replay, options)
        await routes.try_the_reviewer()
        audit = self._open_audit(terms, chain[0])
        workshop = await self._set_up(terms, chain, audit, cleanup)
        foreign = await server_tools(workshop, audit.record, ledger.emit, cleanup)

        site, window = workshop.site, chain[0].quirks.context_window
        approver = Gate(opening.approved, opening.waiting) if options.pause else self._approver
        bench, browser = Bench(workshop), None
        request = briefing.request(task, site.outputs, window)
        if options.visit:
            browser, page = await self._open_browser(bench, options.visit, audit, cleanup)
            situation, request = "", UserMessage(f"{request.text}\n\n{page}")
        else:
            can_ask, is_new = bool(approver), not past.records
            situation = await briefing.environment(site, options, chain, can_ask, is_new)
        self._begin(workshop, terms, chain[0], opening, request)
        results, calls = opening.settle_calls(site.outputs.salvage(), audit.record, ledger.emit)
        log.write(*results)
        self._seat = Seat(
            commons=Commons(
                workshop, foreign, options, self._schema, routes, log, audit, self.steering
            ),
            bench=bench,
            model=model,
            window=window,
            task=whole_task(past, situation),
            topic=past.standing(Began)[-1].prompt or whole_task(past).text,
            authority=Authority(site.policy, approver, site.host.cwd, ledger.emit, ledger.redact),
            budgets=[budget],
            log=log,
            ledger=ledger,
            opening=opening,
            browser=browser,
        )
        self._agent = agent = assemble(self._seat)
        try:
            if calls:
                await agent.pipeline.run(calls, agent.conversation.add)
            await agent.run(opening.message(past, situation, request))
        except GaveUp as gave_up:
            if budget.ending is None:
                raise
            ledger.note(answer=gave_up.reason)  # It was told to end this way, with a summary.
            raise budget.ending from None

    async def stop_jobs(self) -> None:
        """The findings are noted only then, since a sub-agent can add one until it has stopped."""
        if self.steering.unheard:
            self._ledger.emit(Warned("The run ended before the model was told what you last said."))
        if self._seat:
            jobs = self._seat.jobs
            if names := [
                job.handle for job in jobs.table.values() if job.running and job.began.profile
            ]:
                self._ledger.emit(Warned(f"These were stopped unfinished: {', '.join(names)}."))
            await jobs.close()
            self._ledger.note(findings=self._seat.commons.findings.all())

    def note_the_answer(self) -> Blocked | None:
        """Returns the error to end with, if a call needed an approval that nobody could give."""
        if self._agent is None:
            return None
        answer = self._agent.conversation.answer
        self._ledger.note(answer=self._ledger.result.answer or answer)
        with suppress(ValueError):
            self._ledger.note(output=self._schema and self._schema.read(answer))
        return self._agent.pipeline.authority.unanswered

    async def _open_browser(
        self, bench: Bench, visit: "Visit", audit: AuditLog, cleanup: AsyncExitStack
    ) -> tuple[Tool[Any], str]:
        from synapse.runtime.browsing import open_browser

        cleanup.push_async_callback(bench.shell.close)  # Also if the page cannot be opened.
        return await open_browser(bench, visit, audit.record, self._ledger.emit, cleanup)

    def _admit_extensions(self, terms: Terms, opening: Opening) -> None:
        extensions, past = terms.extensions, self._session.past
        self._ledger.note(findings=findings_in(past, terms.root))
        for warning in extensions.warnings:
            self._ledger.emit(Warned(warning))
        extensions.refuse_other_pins(past)
        if opening.continued:
            extensions.refuse_other_demands(past)
        if extensions.profile.gates and self._session.log.path is None and not self._replay:
            message = (
                f"{extensions.profile.name} has a gate, and --ephemeral keeps nothing to resume."
            )
            raise InvalidError("usage", message, hint="Leave that flag out.")

    def _warn_of_a_dropped_dry_run(self, opening: Opening) -> None:
        was_dry = opening.pending and self._session.past.standing(Began)[-1].safeguards.dry_run
        if was_dry and not self.options.dry_run:
            message = "A dry run was waiting, and this new prompt changes the real files."
            self._ledger.emit(Warned(message))

    def _go_on_as_before(self) -> Terms:
        kept = self._session.past.standing(Began)[-1].safeguards
        if kept.dry_run and not self.options.dry_run:
            self._ledger.emit(
                Warned("This goes on as a dry run. A new prompt would be a real one.")
            )
        self.options = safeguards.of_the_prompt(self.options, kept)
        terms = settle(self._host, self.options)
        refuse_unfit_workspace(self._host, terms)
        return terms

    async def _connect(
        self, terms: Terms, cleanup: AsyncExitStack
    ) -> tuple[Sequence[Provider], Model]:
        host, ledger = self._host, self._ledger
        if advice := legacy_home.advice(host, terms.settings):
            ledger.emit(Warned(advice))
        chain: Sequence[Provider]
        model: Model
        if self._replay:
            chain, model = [self._replay.provider], self._replay
            ledger.listeners.append(self._replay.observe)
        else:
            options = routed(self.options, terms)
            chain, model = await connect(host, terms.settings, options, ledger.emit, cleanup)
        secrets = [*secrets_in(host.env).items(), *secrets_of(chain)]
        prefix = str(dry_run.prefix_in(self._session.folder)) if terms.dry_run else ""
        self._session.log.redact = ledger.redact = Redactor(secrets, drop=prefix)
        ledger.note(provider=chain[0].name, model=chain[0].model)
        if terms.caps.cost:
            await refuse_unpriced(chain)
        return chain, model

    def _open_audit(self, terms: Terms, provider: Provider) -> AuditLog:
        audit, root = self._session.audit(self._host), str(terms.root)
        facts = {"provider": provider.name, "model": provider.model, "mode": terms.mode}
        facts |= {"profile": terms.extensions.profile.name}
        audit.record(
            "run.started", workspace=root, **facts, plugins=terms.extensions.pins, sync=False
        )
        self._ledger.note(session_id=self._session.log.id, workspace=root)
        self.audit = audit
        return audit

    async def _set_up(
        self, terms: Terms, chain: Sequence[Provider], audit: AuditLog, cleanup: AsyncExitStack
    ) -> Workshop:
        host, session, ledger, provider = self._host, self._session, self._ledger, chain[0]
        await history.recover(host, session, ledger.emit)
        site = await open_site(host, terms, session.folder, ledger.redact, audit.record, cleanup)
        site = await dry_run.copied(site, self.options.left_out) if terms.dry_run else site
        keys = [value for _, value in secrets_of(chain)]
        backends = await choose_backends(site, keys, ledger.emit, cleanup)
        ledger.note(sandbox=(sandbox := backends.sandbox))
        ledger.emit(
            RunStarted(
                session.log.id, provider.name, provider.model, terms.mode, sandbox, str(terms.root)
            )
        )
        if terms.mode is Mode.FULL_ACCESS and not terms.is_confined:
            ledger.emit(Warned(FULL_ACCESS_WARNING))
        workshop = Workshop(site, backends, session)
        await workshop.warn_of_idle_globs(ledger.emit)
        return workshop

    def _begin(
        self,
        workshop: Workshop,
        terms: Terms,
        provider: Provider,
        opening: Opening,
        request: UserMessage,
    ) -> None:
        """On disk before anything runs, so that an approval cannot be used a second time."""
        session, root, tracker = self._session, str(terms.root), workshop.tracker
        if opening.continued:
            self.position = opening.continued[0]
            tracker.earlier, news = history.carried_over(
                session, self.position, tracker.root, self._ledger.emit
            )
            workshop.news += news
        began = Began(
            opening.prompt,
            None if opening.continued else request,
            root,
            str(self._host.cwd),
            provider.name,
            provider.model,
            terms.mode,
            safeguards.safeguards_of(self.options, read_only=terms.read_only),
            request if opening.continued and opening.prompt else None,
            terms.extensions.pins,
            terms.extensions.demands,
        )
        title = one_line(self._ledger.redact(opening.prompt), 100)
        header = Header(SESSION_VERSION, session.log.id, __version__, root, title)
        session.log.write(
            *([] if session.past.records else [header]), began, sync=bool(opening.pending)
        )
        self.position = self.position or len(session.past.records) - 1
        self.workshop = workshop
        self._ledger.listeners.append(self._log)

    def _log(self, event: events.Event) -> None:
        if isinstance(event, events.FellBack) and self.workshop and not event.agent:
            news = f"Your model is now {event.model}, through the provider {event.provider}."
            self.workshop.news.append(news)
        if isinstance(event, _LOGGED):
            record = event.to_json()
            if isinstance(event, events.ToolFinished):
                del record["output"]  # The message that follows holds it.
            with suppress(SynapseError):  # The next message will meet the same failure.
                self._session.log.write(Noted(record))
