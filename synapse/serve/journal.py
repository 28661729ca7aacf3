"""All that the gateway knows, in SQLite. A task and the event that tells of it change together."""

import fcntl
import hashlib
import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from synapse.config.process_env import ProcessEnv
from synapse.core.clock import timestamp
from synapse.core.errors import InvalidError
from synapse.core.frozen import Frozen
from synapse.core.messages import Json
from synapse.store.files import make_private_folder, opened_folder

JOURNAL_VERSION = 1
MAX_ASSET_BYTES = 512 * 2**20
"""For all images together."""

_PAGE_BYTES = 2**19
_TASK = "id, session, submission, request, state, position, starts, is_cancelled, result"


class Entry(Frozen):
    """A task."""

    id: str
    session: str
    submission: str | None
    request: str
    state: str
    position: int | None
    starts: int
    is_cancelled: int
    result: str | None

    def to_json(self) -> Json:
        names = {"task_id": self.id, "session_id": self.session, "submission_id": self.submission}
        return names | {"state": self.state, "result": self.result and json.loads(self.result)}


class Journal:
    def __init__(self, database: sqlite3.Connection, folder: Path) -> None:
        self._db = database
        self.folder = folder

    @classmethod
    @contextmanager
    def opened(cls, env: ProcessEnv, root: Path) -> Iterator["Journal"]:
        """One gateway a workspace, or two would run the same queue."""
        folder = env.data_dir / "gateway" / hashlib.sha256(os.fsencode(root)).hexdigest()[:16]
        make_private_folder(folder)
        with opened_folder(folder) as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InvalidError("busy", f"A gateway is already serving {root}.") from None
            (path := folder / "journal.db").touch(0o600)
            with closing(sqlite3.connect(path)) as database:
                _prepare(database, path)
                yield cls(database, folder)

    @contextmanager
    def durably(self) -> Iterator[None]:
        """One transaction, on disk before a client hears of it."""
        self._db.execute("PRAGMA synchronous = FULL")
        try:
            with self._db:
                yield
        finally:
            self._db.execute("PRAGMA synchronous = NORMAL")

    def commit(self) -> None:
        """This outlasts a kill, and is spared the wait for the disk."""
        self._db.commit()

    def add_session(self, name: str) -> None:
        self._db.execute("INSERT OR IGNORE INTO sessions (id) VALUES (?)", (name,))

    def has_session(self, name: str) -> bool:
        return bool(self._db.execute("SELECT 1 FROM sessions WHERE id = ?", (name,)).fetchone())

    def sessions(self, after: str | None, limit: int) -> list[str]:
        start = "coalesce((SELECT number FROM sessions WHERE id = ?), 0)"
        query = f"SELECT id FROM sessions WHERE number > {start} ORDER BY number LIMIT ?"
        return [name for (name,) in self._db.execute(query, (after, limit))]

    def busy_sessions(self) -> list[str]:
        query = (
            "SELECT session FROM tasks WHERE result IS NULL GROUP BY session ORDER BY min(number)"
        )
        return [name for (name,) in self._db.execute(query)]

    def add_task(self, name: str, session: str, submission: str | None, request: str) -> None:
        query = "INSERT INTO tasks (id, session, submission, request) VALUES (?, ?, ?, ?)"
        self._db.execute(query, (name, session, submission, request))

    def change(self, task: str, **values: object) -> None:
        settings = ", ".join(f"{column} = ?" for column in values)
        self._db.execute(f"UPDATE tasks SET {settings} WHERE id = ?", (*values.values(), task))

    def task(self, name: str) -> Entry | None:
        return self._first("id = ?", name)

    def submitted(self, session: str, submission: str | None) -> Entry | None:
        return self._first("session = ? AND submission = ?", session, submission)

    def next_in(self, session: str) -> Entry | None:
        return self._first("session = ? AND result IS NULL", session)

    def unfinished(self, session: str) -> list[str]:
        query = "SELECT id FROM tasks WHERE session = ? AND result IS NULL ORDER BY number"
        return [name for (name,) in self._db.execute(query, (session,))]

    def add_steer(self, task: str, text: str) -> None:
        self._db.execute("INSERT INTO steers VALUES (?, ?)", (task, text))

    def steers(self, task: str) -> list[str]:
        query = "SELECT text FROM steers WHERE task = ? ORDER BY rowid"
        return [text for (text,) in self._db.execute(query, (task,))]

    def last_seq(self, session: str) -> int:
        query = "SELECT coalesce(max(seq), 0) FROM events WHERE session = ?"
        return int(self._db.execute(query, (session,)).fetchone()[0])

    def add_event(self, session: str, task: str, event: Json) -> None:
        seq = self.last_seq(session) + 1
        place = {"session_id": session, "task_id": task, "seq": seq, "timestamp": timestamp()}
        self._db.execute(
            "INSERT INTO events VALUES (?, ?, ?)", (session, seq, json.dumps(event | place))
        )

    def events(self, session: str, after: int, limit: int) -> list[Json]:
        """Fewer than `limit` if they are large, since clients bound a message."""
        query = "SELECT event FROM events WHERE session = ? AND seq > ? ORDER BY seq LIMIT ?"
        found, room = list[Json](), _PAGE_BYTES
        for (text,) in self._db.execute(query, (session, after, limit)):
            if (room := room - len(text)) < 0 and found:
                break
            found.append(json.loads(text))
        return found

    def add_asset(self, data: bytes) -> str:
        """The oldest make room, unless a task still waits for them."""
        name = hashlib.sha256(data).hexdigest()
        query = "INSERT OR REPLACE INTO assets (id, size, data) VALUES (?, ?, ?)"
        self._db.execute(query, (name, len(data), data))
        spare = """DELETE FROM assets WHERE number = (SELECT min(number) FROM assets
            WHERE id != ? AND NOT EXISTS
            (SELECT 1 FROM tasks WHERE result IS NULL AND instr(request, assets.id)))"""
        while self._db.execute("SELECT sum(size) FROM assets").fetchone()[0] > MAX_ASSET_BYTES:
            if not self._db.execute(spare, (name,)).rowcount:
                raise InvalidError("full", "There is no room for the image until tasks have run.")
        return name

    def asset(self, name: str) -> bytes:
        row = self._db.execute("SELECT data FROM assets WHERE id = ?", (name,)).fetchone()
        if row is None:
            raise InvalidError("no_asset", f"There is no asset {name!r}.", hint="Use asset.upload.")
        return bytes(row[0])

    def _first(self, condition: str, *values: object) -> Entry | None:
        query = f"SELECT {_TASK} FROM tasks WHERE {condition} ORDER BY number LIMIT 1"
        row = self._db.execute(query, values).fetchone()
        return Entry(*row) if row else None


def _prepare(database: sqlite3.Connection, path: Path) -> None:
    try:
        [version] = database.execute("PRAGMA user_version").fetchone()
        if version not in (0, JOURNAL_VERSION):
            raise sqlite3.DatabaseError(f"it has version {version}, from a later Synapse")
        database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
        if version == 0:
            tables = Path(__file__).with_suffix(".sql").read_text("utf-8")
            database.executescript(f"BEGIN; {tables} COMMIT;")
    except sqlite3.DatabaseError as error:
        raise InvalidError(
            "config", f"Cannot use {path}: {error}.", hint="It was left as it is."
        ) from None
