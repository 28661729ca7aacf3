"""A session as a whole: its log, its checkpoints and its folder, held by one process at a time."""

import fcntl
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from synapse.config.process_env import ProcessEnv
from synapse.core.errors import InvalidError
from synapse.core.frozen import Frozen
from synapse.core.redaction import Redactor
from synapse.session import catalog
from synapse.session.log import SessionLog, is_running, new_session_id
from synapse.session.records import RunRecord
from synapse.session.state import SessionState
from synapse.store.audit import AuditLog
from synapse.store.checkpoint_store import CheckpointStore, prune
from synapse.store.files import make_private_folder, opened_folder, remove_tree
from synapse.workspace.location import find_root

_ABANDONED_SECONDS = 60


class Session(Frozen):
    log: SessionLog
    checkpoints: CheckpointStore
    folder: Path
    """For saved output and a run's private files."""
    makes_room: bool = True
    """Whether its checkpoints may push out those of other sessions."""

    @property
    def state(self) -> SessionState:
        return self.log.state

    @classmethod
    def temporary(cls, env: ProcessEnv, folder: Path) -> "Session":
        """One that lies wholly in `folder`, and has no log."""
        checkpoints = CheckpointStore(folder / "private" / "checkpoints", env.checkpoint_bytes)
        return cls(SessionLog(folder.name, None), checkpoints, folder)

    def audit(self, env: ProcessEnv) -> AuditLog:
        return env.audit_log(self.log.id, self.log.redact)

    def prune_checkpoints(self, env: ProcessEnv) -> None:
        """Keep all sessions' checkpoints within their bound."""

        def is_in_use(name: str) -> bool:
            return name == self.log.id or is_running(env.session_file(name))

        with suppress(OSError):
            self.checkpoints.tidy()
            if self.makes_room and self.log.path and self.checkpoints.folder.exists():
                prune(self.checkpoints.folder.parent, env.checkpoint_bytes, is_in_use)


def find(env: ProcessEnv, reference: str) -> str:
    return catalog.find(env.sessions_folder, reference, find_root(env.cwd))


@contextmanager
def open_session(env: ProcessEnv, session_id: str | None = None) -> Iterator[Session]:
    """The session of that id, which is new if there is none."""
    name = catalog.checked_id(session_id) if session_id is not None else new_session_id()
    with SessionLog(name, env.session_file(name)) as log:
        log.redact = env.redactor()
        checkpoints = CheckpointStore(env.checkpoint_folder(name), env.checkpoint_bytes)
        if not log.state.records:  # An earlier log of this name may have been deleted by hand.
            remove_tree(checkpoints.folder)
        yield Session(log, checkpoints, env.run_folder(name))


@contextmanager
def ephemeral_session(env: ProcessEnv) -> Iterator[Session]:
    """A session of which nothing stays. What a killed one left is removed by the next."""
    folder = env.data_dir / "ephemeral" / new_session_id()
    make_private_folder(folder)
    for other in folder.parent.iterdir():
        with suppress(OSError), opened_folder(other) as descriptor:
            if time.time() - other.stat().st_mtime > _ABANDONED_SECONDS:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                remove_tree(other)
    with opened_folder(folder) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        try:
            yield Session.temporary(env, folder)
        finally:
            remove_tree(folder)


def remove(env: ProcessEnv, reference: str) -> str:
    """Its records in the audit log stay. A log that cannot be read can still be removed."""
    name = find(env, reference)
    path = env.session_file(name)
    with SessionLog(name, path, read=False):
        env.audit_log(name, Redactor()).record("session.removed")
        remove_tree(env.checkpoint_folder(name))
        remove_tree(env.run_folder(name))
        path.unlink()
    return name


def in_session_directory(env: ProcessEnv, session: Session) -> ProcessEnv:
    """In the directory where the session left off. A log does not get to choose the workspace."""
    if (run_record := session.state.latest(RunRecord)) is None:
        return env
    root, cwd = find_root(env.cwd), Path(run_record.cwd)
    if str(root) != run_record.workspace:
        raise InvalidError(
            "workspace",
            f"The session {session.log.id} worked in {run_record.workspace}, and this is {root}.",
            hint="Run the command there, or name the directory to go on in with -C.",
        )
    is_there = cwd.is_dir() and cwd.resolve() == cwd and find_root(cwd) == root
    return replace(env, cwd=cwd) if is_there else env
