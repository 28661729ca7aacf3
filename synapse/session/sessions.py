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
    vault: CheckpointStore
    folder: Path
    """For saved output and a run's private files."""
    makes_room: bool = True
    """Whether its checkpoints may push out those of other sessions."""

    @property
    def past(self) -> SessionState:
        return self.log.past

    @classmethod
    def passing(cls, host: ProcessEnv, folder: Path) -> "Session":
        """One that lies wholly in `folder`, and has no log."""
        vault = CheckpointStore(folder / "private" / "checkpoints", host.checkpoint_bytes)
        return cls(SessionLog(folder.name, None), vault, folder)

    def audit(self, host: ProcessEnv) -> AuditLog:
        return host.audit_log(self.log.id, self.log.redact)

    def tidy(self, host: ProcessEnv) -> None:
        """Keep all sessions' checkpoints within their bound."""

        def is_in_use(name: str) -> bool:
            return name == self.log.id or is_running(host.session_file(name))

        with suppress(OSError):
            self.vault.tidy()
            if self.makes_room and self.log.path and self.vault.folder.exists():
                prune(self.vault.folder.parent, host.checkpoint_bytes, is_in_use)


def find(host: ProcessEnv, reference: str) -> str:
    return catalog.find(host.sessions_folder, reference, find_root(host.cwd))


@contextmanager
def open_session(host: ProcessEnv, session_id: str | None = None) -> Iterator[Session]:
    """The session of that id, which is new if there is none."""
    name = catalog.checked_id(session_id) if session_id is not None else new_session_id()
    with SessionLog(name, host.session_file(name)) as log:
        log.redact = host.redactor()
        vault = CheckpointStore(host.checkpoint_folder(name), host.checkpoint_bytes)
        if not log.past.records:  # An earlier log of this name may have been deleted by hand.
            remove_tree(vault.folder)
        yield Session(log, vault, host.run_folder(name))


@contextmanager
def ephemeral_session(host: ProcessEnv) -> Iterator[Session]:
    """A session of which nothing stays. What a killed one left is removed by the next."""
    folder = host.data_dir / "ephemeral" / new_session_id()
    make_private_folder(folder)
    for other in folder.parent.iterdir():
        with suppress(OSError), opened_folder(other) as descriptor:
            if time.time() - other.stat().st_mtime > _ABANDONED_SECONDS:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                remove_tree(other)
    with opened_folder(folder) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        try:
            yield Session.passing(host, folder)
        finally:
            remove_tree(folder)


def remove(host: ProcessEnv, reference: str) -> str:
    """Its records in the audit log stay. A log that cannot be read can still be removed."""
    name = find(host, reference)
    path = host.session_file(name)
    with SessionLog(name, path, read=False):
        host.audit_log(name, Redactor()).record("session.removed")
        remove_tree(host.checkpoint_folder(name))
        remove_tree(host.run_folder(name))
        path.unlink()
    return name


def in_session_directory(host: ProcessEnv, session: Session) -> ProcessEnv:
    """In the directory where the session left off. A log does not get to choose the workspace."""
    if (began := session.past.latest(RunRecord)) is None:
        return host
    root, cwd = find_root(host.cwd), Path(began.cwd)
    if str(root) != began.workspace:
        raise InvalidError(
            "workspace",
            f"The session {session.log.id} worked in {began.workspace}, and this is {root}.",
            hint="Run the command there, or name the directory to go on in with -C.",
        )
    is_there = cwd.is_dir() and cwd.resolve() == cwd and find_root(cwd) == root
    return replace(host, cwd=cwd) if is_there else host
