BEGIN TRANSACTION;
CREATE TABLE assets (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    size INTEGER NOT NULL,
    data BLOB NOT NULL
);
CREATE TABLE events (
    session TEXT NOT NULL,
    seq INTEGER NOT NULL,
    event TEXT NOT NULL,
    PRIMARY KEY (session, seq)
);
INSERT INTO "events" VALUES('served',1,'{"type": "task.queued", "prompt": "paint", "submission_id": "once", "session_id": "served", "task_id": "t1", "seq": 1, "timestamp": "2026-12-26T08:17:02.425Z"}');
CREATE TABLE sessions (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE
);
INSERT INTO "sessions" VALUES(1,'served');
CREATE TABLE steers (
    task TEXT NOT NULL,
    text TEXT NOT NULL
);
INSERT INTO "steers" VALUES('t1','In green.');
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
INSERT INTO "tasks" VALUES(1,'t1','served','once','{"checks":[],"agent":null,"read_only":false,"output_schema":null,"max_turns":null,"max_tokens":null,"max_cost":null,"timeout":null,"prompt":"paint","dry_run":false,"session_id":"served","submission_id":"once","assets":[]}','queued',NULL,0,0,NULL);
CREATE INDEX by_session ON tasks (session, number);
CREATE INDEX unfinished ON tasks (session, number) WHERE result IS NULL;
CREATE INDEX by_task ON steers (task);
COMMIT;
PRAGMA user_version = 1;
