CREATE TABLE sessions (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE
);
CREATE TABLE tasks (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    session TEXT NOT NULL,
    submission TEXT,
    request TEXT NOT NULL,
    state TEXT NOT NULL DEFAULT 'queued',
    -- How many records the session's log had when the task first started.
    position INTEGER,
    starts INTEGER NOT NULL DEFAULT 0,
    is_cancelled INTEGER NOT NULL DEFAULT 0,
    result TEXT,
    UNIQUE (session, submission)
);
CREATE INDEX by_session ON tasks (session, number);
CREATE INDEX unfinished ON tasks (session, number) WHERE result IS NULL;
CREATE TABLE events (
    session TEXT NOT NULL,
    seq INTEGER NOT NULL,
    event TEXT NOT NULL,
    PRIMARY KEY (session, seq)
);
CREATE TABLE steers (
    task TEXT NOT NULL,
    text TEXT NOT NULL
);
CREATE INDEX by_task ON steers (task);
CREATE TABLE assets (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    size INTEGER NOT NULL,
    data BLOB NOT NULL
);
PRAGMA user_version = 1;
