"""Runs each session's queue in order. It keeps nothing in memory about a session that is idle."""

import asyncio
import json
import os
import signal
import sqlite3
from collections.abc import AsyncGenerator
from dataclasses import replace
from pathlib import Path

from pydantic import Field

from synapse.agent.steering import quoted
from synapse.config.process_env import ProcessEnv
from synapse.core.errors import Interrupted, InvalidError, SynapseError, explain
from synapse.core.events import Emit, Event, TextStreamed
from synapse.core.images import Image, image_type
from synapse.core.messages import Json, UserMessage
from synapse.core.result import RunResult
from synapse.runtime.options import Attachment, RunOptions, Task
from synapse.runtime.run import Run
from synapse.serve.journal import Entry, Journal
from synapse.serve.tasks import TaskSpec
from synapse.session import sessions
from synapse.session.log import is_running
from synapse.session.records import RunRecord
from synapse.session.sessions import Session

MAX_QUEUED = 1000
"""In one session."""
MAX_STARTS = 5
"""A task that takes the gateway down with it must not do so for ever."""

_BUSY_SECONDS = 0.5


class Submission(TaskSpec):
    session_id: str
    submission_id: str | None = Field(None, min_length=1, max_length=200)
    assets: list[str] = Field([], max_length=20)


class Gateway:
    def __init__(self, env: ProcessEnv, options: RunOptions, journal: Journal, jobs: int) -> None:
        self.env = env
        self.journal = journal
        self.failure: asyncio.Queue[BaseException] = asyncio.Queue()
        """Gets what keeps it from going on, such as a full disk."""
        self._options = options
        self._redact = env.redactor()
        self._slots = asyncio.Semaphore(jobs)
        self._workers: dict[str, asyncio.Task[None]] = {}
        self._runs: dict[str, Run] = {}
        self._listeners: dict[str, set[asyncio.Event]] = {}
        self._is_closing = False

    def start(self) -> None:
        for session in self.journal.busy_sessions():
            self._wake(session)

    async def close(self) -> None:
        """Running tasks are interrupted, and go on at the next start."""
        self._is_closing = True
        for run in self._runs.values():
            run.interrupt(signal.SIGTERM)
        await asyncio.gather(*self._workers.values(), return_exceptions=True)

    def submit(self, asked: Submission) -> tuple[Entry, bool]:
        """The task, and whether it had been submitted before."""
        journal, session = self.journal, asked.session_id
        request = json.dumps(self._redact(asked.model_dump()))
        if known := journal.submitted(session, asked.submission_id):
            before, now = (
                Submission.model_validate(json.loads(r)) for r in (known.request, request)
            )
            if before != now:
                message = f"The submission id {asked.submission_id!r} is another task's."
                raise InvalidError("conflict", message)
            return known, True
        if not asked.prompt.strip():
            raise InvalidError("usage", "The prompt is empty.")
        asked.under(self.env, self._options)
        self._images(asked)
        if len(journal.unfinished(session)) >= MAX_QUEUED:
            raise InvalidError("full", f"The session has {MAX_QUEUED:,} tasks waiting.")
        with journal.durably():
            journal.add_task(name := os.urandom(12).hex(), session, asked.submission_id, request)
            told = {"prompt": self._redact(asked.prompt), "submission_id": asked.submission_id}
            self._tell(session, name, {"type": "task.queued", **told})
        self._wake(session)
        return self.task(name), False

    def task(self, name: str) -> Entry:
        if (entry := self.journal.task(name)) is None:
            raise InvalidError("no_task", f"There is no task {name!r}.")
        return entry

    def steer(self, name: str, text: str) -> None:
        entry, run, text = self.task(name), self._runs.get(name), self._redact(text)
        if entry.result or entry.is_cancelled or (run and not run.steer(text)):
            raise InvalidError("finished", "The task is over.", hint="Submit another.")
        with self.journal.durably():
            self.journal.add_steer(name, text)
            self._tell(entry.session, name, {"type": "task.steered", "text": text})

    def cancel(self, name: str) -> None:
        if (entry := self.task(name)).result:
            return
        with self.journal.durably():
            self.journal.change(name, is_cancelled=True)
        if run := self._runs.get(name):
            run.interrupt(signal.SIGINT)
        else:
            self._finish(entry, RunResult().failed(Interrupted(signal.SIGINT)))

    def patch_file(self, name: str) -> Path:
        return self.journal.folder / "patches" / f"{self.task(name).id}.patch"

    async def follow(self, session: str, after: int) -> AsyncGenerator[Json, None]:
        """From the journal, so a slow reader holds no backlog in memory and misses nothing."""
        self._listeners.setdefault(session, set()).add(news := asyncio.Event())
        try:
            while True:
                news.clear()
                for event in (events := self.journal.events(session, after, 100)):
                    after = event["seq"]
                    yield event
                if not events:
                    await news.wait()
        finally:
            self._listeners[session].remove(news)
            if not self._listeners[session]:
                del self._listeners[session]

    def _wake(self, session: str) -> None:
        if session not in self._workers:
            self._workers[session] = asyncio.create_task(self._work(session))

    async def _work(self, session: str) -> None:
        try:
            while self.journal.next_in(session) and not self._is_closing:
                if is_running(self.env.session_file(session)):  # As under `synapse resume`.
                    await asyncio.sleep(_BUSY_SECONDS)
                    continue
                async with self._slots:
                    if not self._is_closing and (entry := self.journal.next_in(session)):
                        await self._carry_out(entry)
        except Exception as error:
            self.failure.put_nowait(error)
        finally:
            del self._workers[session]

    async def _carry_out(self, entry: Entry) -> None:
        try:
            with sessions.open_session(self.env, entry.session) as session:
                result = self._outcome_before(entry, session) or await self._run(entry, session)
        except sqlite3.Error:
            raise
        except Exception as error:  # Whatever one task meets must not stop the others.
            result = RunResult().failed(explain(error))
        if result.status != "interrupted" or self.task(entry.id).is_cancelled:
            self._finish(entry, result)

    def _outcome_before(self, entry: Entry, session: Session) -> RunResult | None:
        """A gateway that was killed may have finished the task, and not have noted that."""
        since = session.state.records[entry.position :] if entry.position is not None else []
        for record in since:
            if isinstance(record, RunResult) and record.status != "interrupted":
                return record
        if entry.is_cancelled:
            return RunResult().failed(Interrupted(signal.SIGINT))
        if entry.starts >= MAX_STARTS:
            raise SynapseError(
                "restarts", f"The gateway was killed {MAX_STARTS} times in this task."
            )
        return None

    async def _run(self, entry: Entry, session: Session) -> RunResult:
        asked, records = Submission.model_validate(json.loads(entry.request)), session.state.records
        position = len(records) if entry.position is None else entry.position
        has_begun = any(isinstance(record, RunRecord) for record in records[position:])
        options = asked.under(self.env, self._options)
        if options.dry_run:
            options = replace(options, patch=str(self.patch_file(entry.id)))

        async def read_task(_: Emit) -> Task:
            return Task("") if has_begun else Task(asked.prompt.strip(), self._images(asked))

        def listen(event: Event) -> None:
            if not isinstance(event, TextStreamed):
                self._tell(entry.session, entry.id, event.to_json())
                self.journal.commit()

        with self.journal.durably():
            self.journal.change(
                entry.id, state="running", position=position, starts=entry.starts + 1
            )
            self._tell(entry.session, entry.id, {"type": "task.started", "resumed": has_begun})
        self._runs[entry.id] = run = Run(self.env, options, session, listen)
        heard = "".join(each.text for each in records[position:] if isinstance(each, UserMessage))
        for text in self.journal.steers(entry.id):
            if quoted(text) not in heard:
                run.steer(text)
        try:
            return await run.execute(read_task)
        finally:
            del self._runs[entry.id]
            with self.journal.durably():
                self.journal.change(entry.id, starts=0)

    def _finish(self, entry: Entry, result: RunResult) -> None:
        state = {"completed": "completed", "interrupted": "cancelled"}.get(result.status, "failed")
        document = self._redact(replace(result, session_id=entry.session).to_json())
        with self.journal.durably():
            self.journal.change(entry.id, state=state, result=json.dumps(document))
            self._tell(entry.session, entry.id, {**document, "state": state})

    def _tell(self, session: str, task: str, event: Json) -> None:
        """Listeners run only after the caller has committed, since it does not await between."""
        self.journal.add_event(session, task, event)
        for news in self._listeners.get(session, ()):
            news.set()

    def _images(self, asked: Submission) -> list[Attachment]:
        found = ((name, self.journal.asset(name)) for name in asked.assets)
        return [
            Attachment(name[:12], Image.of(image_type(data) or "", data)) for name, data in found
        ]
