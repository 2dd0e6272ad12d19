-- Each preview of /undo, and what came of pressing its button.
CREATE TABLE undos (
    token       TEXT PRIMARY KEY,
    session     TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    turn        INTEGER NOT NULL,
    redo        INTEGER NOT NULL,  -- It takes an undo back.
    stage       TEXT NOT NULL,     -- previewed, begun or done
    paths       TEXT NOT NULL,     -- A JSON list of the files that reached this stage.
    created_at  REAL NOT NULL      -- Each stage replaces the row.
);
CREATE INDEX undos_session ON undos (session);
