-- What "Always allow" has saved.
CREATE TABLE rules (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,  -- Buttons hold it, so it is never used again.
    agent       TEXT NOT NULL,
    project     TEXT NOT NULL,  -- The project's main folder.
    key         TEXT NOT NULL,
    covers      TEXT NOT NULL,
    saved_by    TEXT NOT NULL,
    saved_at    REAL NOT NULL,
    UNIQUE (agent, project, key)
);
