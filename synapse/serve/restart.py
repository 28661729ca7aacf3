"""What an earlier gateway did of a task, as the sessions' logs show it."""

from collections.abc import Sequence

from synapse.config.process_env import ProcessEnv
from synapse.core.frozen import Frozen
from synapse.core.result import RunResult
from synapse.runtime.attempts import combined
from synapse.session import attempts
from synapse.session.records import Record, RunRecord
from synapse.session.sessions import Session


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
        return bool(self._runs())

    def final_result(self) -> RunResult | None:
        """Return the task's result, unless it has none or a further attempt could change it."""
        if not self.results:
            return None
        if not any(run.safeguards.is_attempt for run in self._runs()):
            return self.results[0]
        return None if self.results[-1].error else combined(self.results)

    def _runs(self) -> list[RunRecord]:
        return [record for record in self.records if isinstance(record, RunRecord)]


def _result_in(records: Sequence[Record]) -> RunResult | None:
    for record in records:
        if isinstance(record, RunResult) and record.status != "interrupted":
            return record
    return None
