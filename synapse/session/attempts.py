"""Links the sessions of one task's attempts, and reads them back."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from synapse.config.process_env import ProcessEnv
from synapse.core.errors import InvalidError
from synapse.core.result import Attempt
from synapse.session import catalog
from synapse.session.log import read_session_file
from synapse.session.records import AttemptsRecord, Record, RunRecord
from synapse.session.sessions import Session
from synapse.session.state import SessionState


def link(first: Session, later: Session) -> None:
    """Note in both sessions that `later` holds a further attempt at the last task of `first`."""
    record = _series_of_last_run(first.state.records)
    if record is None:
        result = first.state.last_result()
        attempt = Attempt("error", None, first.log.id)
        if result:
            attempt = Attempt(result.status, result.model, first.log.id)
        record = AttemptsRecord(attempt, ())
    record = replace(record, later=tuple(dict.fromkeys((*record.later, later.log.id))))
    first.log.write(record, sync=True)
    later.log.write(record)


def later_sessions(env: ProcessEnv, records: Sequence[Record]) -> dict[str, SessionState]:
    """Return, by id and in order, the sessions of the later attempts at the last run in `records`.

    A session that was removed, or cannot be read, is left out.
    """
    states: dict[str, SessionState] = {}
    series = _series_of_last_run(records)
    session_ids = list(series.later) if series else []
    for session_id in session_ids:
        with suppress(InvalidError, OSError):
            state = read_session_file(env.session_file(catalog.checked_id(session_id)))
            states[session_id] = state
            # An attempt that was resumed has started the ones after it.
            if own := _series_of_last_run(state.records):
                session_ids += [each for each in own.later if each not in session_ids]
    return states


def _series_of_last_run(records: Sequence[Record]) -> AttemptsRecord | None:
    for record in reversed(records):
        if isinstance(record, AttemptsRecord):
            return record
        if isinstance(record, RunRecord):
            break
    return None
