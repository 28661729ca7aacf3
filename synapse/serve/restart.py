"""What an earlier gateway did of a task, and where the next one takes it up."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from synapse.config import providers
from synapse.config.process_env import ProcessEnv
from synapse.core.frozen import Frozen
from synapse.core.result import Attempt, RunResult
from synapse.runtime import safeguards
from synapse.runtime.config import resolve_config
from synapse.runtime.options import Attachment, RunOptions, Task
from synapse.runtime.prompt import pinned_task
from synapse.session import attempts, sessions
from synapse.session.records import AppliedRecord, Record, RunRecord
from synapse.session.sessions import Session

_RETRIED_STATUSES = ("unverified", "error", "unavailable")
_RETRIED_KINDS = ("gave_up", "max_turns")


class Start(Frozen):
    """Where and how a task's run starts."""

    session: Session
    options: RunOptions
    task: Task | None
    """None if it is the task as it was submitted."""
    records: Sequence[Record]
    """What the session holds of this task already."""


class EarlierWork(Frozen):
    """What the sessions' logs hold of a task. For one that never started, that is nothing."""

    records: Sequence[Record] = ()
    """Those in the task's own session."""
    results: Sequence[RunResult] = ()
    """The result of its run, or of each attempt that has ended."""
    open_attempt: str | None = None
    """The session of a later attempt that was under way."""

    @classmethod
    def read(cls, env: ProcessEnv, session: Session, position: int | None) -> "EarlierWork":
        """Read what follows `position` in the task's session, and its later attempts."""
        if position is None:
            return cls()
        records = session.state.records[position:]
        results = [_result_in(records)]
        open_attempt = None
        for session_id, state in attempts.later_sessions(env, records).items():
            results.append(_result_in(state.records))
            open_attempt = None if results[-1] else session_id
        return cls(records, [result for result in results if result], open_attempt)

    @property
    def has_started(self) -> bool:
        """Whether a run of the task is in the log."""
        return any(isinstance(record, RunRecord) for record in self.records)

    @property
    def is_over(self) -> bool:
        """Whether the task has a result that no further attempt could change."""
        if not self.results or self.open_attempt:
            return False
        last = self.results[-1]
        if not self._is_in_attempts or last.error is None or last.error.kind == "apply_failed":
            return True
        return last.status not in _RETRIED_STATUSES and last.error.kind not in _RETRIED_KINDS

    def result(self) -> RunResult:
        """Return the task's result, given that no more is run."""
        *earlier, last = self.results
        if not self._is_in_attempts:
            return last
        return _after(earlier, replace(last, attempts=(_attempt(last),)))

    def followed_by(self, result: RunResult) -> RunResult:
        """Return the task's result, given that of the work since the restart."""
        return _after(self.results, result)

    def start(
        self, env: ProcessEnv, session: Session, options: RunOptions, stack: ExitStack
    ) -> Start:
        """Return how the task goes on. `stack` closes a later attempt's session."""
        if not self.results:
            return Start(session, options, Task("") if self.has_started else None, self.records)
        options = _without_attempts(env, options, len(self.results))
        options = safeguards.with_session_safeguards(options, session.state)
        later = stack.enter_context(sessions.open_session(env, self.open_attempt))
        # Once an attempt is applied, its own session says what the workspace was before.
        if not later.state.latest(AppliedRecord):
            options = replace(options, first_attempt=session)
        if self.open_attempt:
            return Start(later, options, Task(""), later.state.records)
        message = pinned_task(session.state)
        task = Task(message.text, [Attachment("image", image) for image in message.images])
        return Start(later, options, task, ())

    @property
    def _is_in_attempts(self) -> bool:
        runs = [record for record in self.records if isinstance(record, RunRecord)]
        return any(run.safeguards.is_attempt for run in runs)


def _result_in(records: Sequence[Record]) -> RunResult | None:
    for record in records:
        if isinstance(record, RunResult) and record.status != "interrupted":
            return record
    return None


def _attempt(result: RunResult) -> Attempt:
    return Attempt(result.status, result.model, result.session_id)


def _after(earlier: Sequence[RunResult], result: RunResult) -> RunResult:
    """Add the attempts that ended before a restart to the result of those after it."""
    if not earlier:
        return result
    usages = [each.usage for each in (*earlier, result) if each.turns] or [result.usage]
    return replace(
        result,
        attempts=(*map(_attempt, earlier), *result.attempts),
        usage=sum(usages[1:], usages[0]),
        turns=result.turns + sum(each.turns for each in earlier),
        duration_ms=result.duration_ms + sum(each.duration_ms for each in earlier),
    )


def _without_attempts(env: ProcessEnv, options: RunOptions, count: int) -> RunOptions:
    """Return the options of the attempts that follow the first `count`."""
    options = replace(options, attempts=max(1, (options.attempt_count or 1) - count))
    if not options.escalate:
        return options
    settings = resolve_config(env, options).settings
    provider, model = providers.split_fallback(options.escalate[:count][-1], "", settings)
    return replace(
        options,
        provider=provider or options.provider,
        model=model,
        escalate=options.escalate[count:],
    )
