"""What an agent has going on beside its own turns: background commands, and sub-agents.

A job's end is logged before anyone is told, and its report is known as delivered by its being in
the conversation. So a kill at any point loses no report, and repeats none.
"""

import asyncio
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Protocol

from synapse.core import tags
from synapse.core.clock import Stopwatch
from synapse.core.errors import Paused, SynapseError, ToolError, explain
from synapse.core.events import Emit, JobFinished, JobStarted, ToolDenied
from synapse.core.frozen import Frozen
from synapse.core.messages import Reply, ToolResult, UserMessage
from synapse.core.result import RunResult
from synapse.session.log import SessionLog
from synapse.session.records import JobEndRecord, JobStartRecord
from synapse.session.state import SessionState
from synapse.store.audit import Recorder

MAX_RUNNING = 16
SUBAGENTS_REPORTED = (
    "Your sub-agents have reported. Go on with the task, and then give your whole answer."
)

_REPORT = re.compile(r'^<report job="([^"]+)"', re.MULTILINE)
_KILLED = "The run ended before this did. It may have had some effect."


class JobResult(Frozen):
    status: str
    report: str
    refusals: Sequence[str] = ()


class JobBody(Protocol):
    async def run(self) -> JobResult: ...

    def progress(self) -> str: ...


@dataclass
class Job:
    record: JobStartRecord
    result: JobResult | None = None
    is_delivered: bool = False
    running: tuple[JobBody, asyncio.Task[None]] | None = None
    stopwatch: Stopwatch = field(default_factory=Stopwatch)

    @property
    def handle(self) -> str:
        return self.record.handle


class Jobs:
    """One agent's table. It is that agent's inbox, and one of its finish conditions."""

    def __init__(self, log: SessionLog, owner: str | None, audit: Recorder, emit: Emit) -> None:
        """`log` is the session's own, also for a sub-agent."""
        self.table: dict[str, Job] = {}
        self.reports_delivered = 0
        """How many sub-agents' reports have been delivered."""
        self._log = log
        self._owner = owner
        self._audit = audit
        self._emit = emit

    def restore(self, seen: SessionState, paused: Collection[str]) -> None:
        """Take up the jobs of earlier runs. `seen` is the owner's conversation."""
        state = self._log.state
        for record in map(state.records.__getitem__, state.active_positions()):
            if isinstance(record, JobStartRecord) and record.owner == self._owner:
                killed = None if record.handle in paused else JobResult("interrupted", _KILLED)
                self.table[record.handle] = Job(record, killed)
            elif isinstance(record, JobEndRecord) and record.handle in self.table:
                self.table[record.handle].result = JobResult(record.status, record.report)
            elif isinstance(record, RunResult) and record.status == "completed":
                for job in self.table.values():
                    job.is_delivered = True
        told = [each.text for each in seen.active(UserMessage)] if self.table else []
        told += [each.text for each in seen.active(ToolResult)] if self.table else []
        for handle in {found for text in told for found in _REPORT.findall(text)}:
            if (known := self.table.get(handle)) and known.result:
                known.is_delivered = True

    def start(self, profile: str | None, summary: str, work: Callable[[str], JobBody]) -> Job:
        """`work` is given the job's handle."""
        if len(self._running()) >= MAX_RUNNING:
            raise ToolError(f"Not run: {MAX_RUNNING} jobs are running. Wait for one, or stop one.")
        kind, records = profile or "shell", self._log.state.records
        number = 1 + sum(
            isinstance(r, JobStartRecord) and (r.profile or "shell") == kind for r in records
        )
        began = JobStartRecord(f"{kind}-{number}", self._owner, profile, summary)
        self._audit("job.started", job=began.handle)
        self._log.write(began)
        self.table[began.handle] = job = Job(began)
        self._emit(JobStarted(began.handle, summary))
        return self.resume(job, work(began.handle))

    def resume(self, job: Job, work: JobBody) -> Job:
        job.running = work, asyncio.create_task(self._watch(job, work))
        return job

    async def wait(self, jobs: Sequence[Job], seconds: float | None = None) -> None:
        """Until one of them has ended. If it has paused instead, so does the caller."""
        if tasks := [job.running[1] for job in jobs if job.running]:
            done, _ = await asyncio.wait(tasks, timeout=seconds, return_when="FIRST_COMPLETED")
            for task in done:
                with suppress(asyncio.CancelledError):
                    task.result()

    async def stop(self, *jobs: Job) -> None:
        running = [(job, *job.running) for job in jobs if job.running]
        if tasks := [task for _, _, task in running if task.cancel()]:
            await asyncio.wait(tasks)
        for job, work, _ in running:
            if job.running:
                self._end(job, JobResult("stopped", work.progress()))

    async def close(self) -> None:
        await self.stop(*self._running())

    def deliver(self, job: Job) -> str:
        """How it ended, or how far it is."""
        if job.result is None:
            news = job.running[0].progress() if job.running else ""
            return f"{job.handle} is running, for {job.stopwatch.ms // 1000} s now.\n{news}".strip()
        job.is_delivered = True
        self.reports_delivered += job.record.profile is not None
        return tags.tagged("report", job.result.report, job=job.handle, status=job.result.status)

    def inbox(self) -> list[str]:
        return [
            self.deliver(job) for job in self.table.values() if job.result and not job.is_delivered
        ]

    def pinned_text(self) -> str:
        lines = [f"{job.handle}: {job.record.summary[:200]}" for job in self._running()]
        return tags.tagged("running-jobs", "\n".join(lines)) if lines else ""

    async def wait_for_subagents(self, reply: Reply) -> str | None:
        """An answer waits for every sub-agent. It does not for a command, which may be a server."""
        if reply.stop != "end":
            return None
        owed = [job for job in self.table.values() if job.record.profile and not job.is_delivered]
        for job in owed:
            await self.wait([job])
        return SUBAGENTS_REPORTED if any(job.result for job in owed) else None

    def _running(self) -> list[Job]:
        return [job for job in self.table.values() if job.running]

    async def _watch(self, job: Job, work: JobBody) -> None:
        try:
            result = await work.run()
        except Paused:
            job.running = None
            raise
        except Exception as error:
            cause = str(error) if isinstance(error, ToolError) else explain(error).message
            result = JobResult("error", f"{cause}\n{work.progress()}".strip())
        self._end(job, result)

    def _end(self, job: Job, result: JobResult) -> None:
        job.result, job.running = result, None
        with suppress(SynapseError):  # The owner's next message will meet the same failure.
            self._log.write(JobEndRecord(job.handle, result.status, result.report))
            self._audit(
                "job.finished", job=job.handle, status=result.status, refusals=result.refusals
            )
        for reason in result.refusals:
            self._emit(ToolDenied(job.handle, "shell", reason))
        self._emit(JobFinished(job.handle, result.status))
