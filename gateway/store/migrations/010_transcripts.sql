-- The name of whoever wrote the session's first message.
ALTER TABLE sessions ADD COLUMN person TEXT;
UPDATE sessions SET person = (
    SELECT author FROM history WHERE session = sessions.id AND role = 'user' ORDER BY id LIMIT 1
);

-- A JSON list of the files that the agent sent with an entry.
ALTER TABLE history ADD COLUMN files TEXT;

-- The step's entry in the history.
ALTER TABLE turn_steps ADD COLUMN entry INTEGER;
CREATE INDEX turn_steps_entry ON turn_steps (entry);

-- What an agent has said about a message, besides its answer.
CREATE TABLE replies (
    id          INTEGER PRIMARY KEY,
    session     TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    message     TEXT NOT NULL,  -- Its key in the inbox.
    call        TEXT,           -- The call of a tool that said it. NULL for a follow-up.
    text        TEXT NOT NULL,
    files       TEXT,           -- As in the history.
    created_at  REAL NOT NULL,
    UNIQUE (message, call)
);
CREATE INDEX replies_session ON replies (session);
CREATE INDEX replies_age ON replies (created_at);
