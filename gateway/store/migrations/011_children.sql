-- The session that this one works for. It is empty for one that works for a plugin alone.
ALTER TABLE sessions ADD COLUMN child_of TEXT;
-- JSON: the most that a child may do.
ALTER TABLE sessions ADD COLUMN ceiling TEXT NOT NULL DEFAULT '{}';
CREATE INDEX sessions_children ON sessions (child_of) WHERE child_of IS NOT NULL;

-- What each turn used, and for whom. The rows outlive their session.
CREATE TABLE spending (
    session     TEXT NOT NULL,
    agent       TEXT NOT NULL,
    channel     TEXT NOT NULL,
    person      TEXT,
    tokens      INTEGER NOT NULL,
    cost_usd    REAL NOT NULL,
    created_at  REAL NOT NULL
);
CREATE INDEX spending_age ON spending (created_at);
