-- What /sh has begun, so that a crash never makes it run twice.
CREATE TABLE shell_commands (
    id          TEXT PRIMARY KEY,
    session     TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    command     TEXT,  -- NULL once the chat has its answer.
    created_at  REAL NOT NULL
);
