CREATE TABLE sessions (
    id              TEXT PRIMARY KEY,
    channel         TEXT NOT NULL,
    chat            TEXT NOT NULL,
    agent           TEXT NOT NULL,
    agent_chosen    INTEGER NOT NULL,  -- By a person, so it stays when the channel's agent changes.
    owner           TEXT,
    workspace       TEXT,              -- These three are NULL where the agent's setting applies.
    model           TEXT,
    permissions     TEXT,
    title           TEXT NOT NULL,
    title_by_user   INTEGER NOT NULL,
    backend         TEXT,              -- These three are the binding to the agent's conversation.
    home            TEXT,
    resume_id       TEXT,
    parent          TEXT,
    forked_from     TEXT,
    request         TEXT UNIQUE,       -- The message or press that created it.
    created_at      REAL NOT NULL,
    updated_at      REAL NOT NULL,
    pinned_at       REAL,
    archived_at     REAL,
    reset_at        REAL
);
CREATE UNIQUE INDEX sessions_binding ON sessions (backend, home, resume_id);
CREATE INDEX sessions_chat ON sessions (channel, chat);

CREATE TABLE session_states (
    session     TEXT PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
    active      INTEGER NOT NULL,  -- It has a process or a message, so start-up must load it.
    used_at     REAL NOT NULL,
    unread      TEXT,
    state       TEXT NOT NULL
);
CREATE INDEX session_states_active ON session_states (session) WHERE active;

CREATE TABLE chats (
    channel TEXT NOT NULL,
    chat    TEXT NOT NULL,
    session TEXT NOT NULL UNIQUE REFERENCES sessions ON DELETE CASCADE,
    PRIMARY KEY (channel, chat)
) WITHOUT ROWID;

-- Lines owed to an agent's stdin.
CREATE TABLE writes (
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    seq     INTEGER NOT NULL,
    line    BLOB NOT NULL,
    PRIMARY KEY (session, seq)
);

CREATE TABLE inbox (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    key         TEXT NOT NULL UNIQUE,
    channel     TEXT NOT NULL,
    chat        TEXT NOT NULL,
    kind        TEXT NOT NULL,  -- message, press or prompt
    body        TEXT NOT NULL,
    state       TEXT NOT NULL,  -- new, parked, taken or settled
    session     TEXT,
    outcome     TEXT,
    answer      TEXT,
    created_at  REAL NOT NULL
);
CREATE INDEX inbox_new ON inbox (channel, chat, id) WHERE state = 'new';
CREATE INDEX inbox_age ON inbox (created_at);

CREATE TABLE outbox (
    id              INTEGER PRIMARY KEY AUTOINCREMENT,
    key             TEXT NOT NULL UNIQUE,
    channel         TEXT NOT NULL,
    chat            TEXT NOT NULL,
    session         TEXT,
    letter          TEXT NOT NULL,
    state           TEXT NOT NULL,  -- pending, sent or failed
    parts           TEXT,           -- The rendering, kept while a long letter is half sent.
    sent            INTEGER NOT NULL DEFAULT 0,
    message         TEXT,           -- The platform's id for the last part.
    attempts        INTEGER NOT NULL DEFAULT 0,
    unsure_since    REAL,
    not_before      REAL NOT NULL DEFAULT 0,
    error           TEXT,
    created_at      REAL NOT NULL
);
CREATE INDEX outbox_pending ON outbox (channel, chat, id) WHERE state = 'pending';
CREATE INDEX outbox_unsent ON outbox (state) WHERE state != 'sent';
CREATE INDEX outbox_age ON outbox (created_at);

CREATE TABLE tool_calls (
    session     TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    id          TEXT NOT NULL,
    result      TEXT,  -- NULL while it runs.
    created_at  REAL NOT NULL,
    PRIMARY KEY (session, id)
);

CREATE TABLE history (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    key     TEXT,
    role    TEXT NOT NULL,  -- user, assistant, tool or note
    author  TEXT,
    text    TEXT NOT NULL,
    at      REAL NOT NULL
);
CREATE INDEX history_session ON history (session, id);
CREATE UNIQUE INDEX history_key ON history (session, key) WHERE key IS NOT NULL;
CREATE VIRTUAL TABLE history_words USING fts5(
    text, content = history, content_rowid = id, tokenize = 'unicode61 remove_diacritics 2'
);
CREATE TRIGGER history_added AFTER INSERT ON history WHEN new.role IN ('user', 'assistant') BEGIN
    INSERT INTO history_words (rowid, text) VALUES (new.id, new.text);
END;
CREATE TRIGGER history_removed AFTER DELETE ON history WHEN old.role IN ('user', 'assistant') BEGIN
    INSERT INTO history_words (history_words, rowid, text) VALUES ('delete', old.id, old.text);
END;

-- Totals by UTC hour. They outlive their session.
CREATE TABLE usage (
    hour            INTEGER NOT NULL,
    session         TEXT NOT NULL,
    agent           TEXT NOT NULL,
    turns           INTEGER NOT NULL,
    input_tokens    INTEGER NOT NULL,
    output_tokens   INTEGER NOT NULL,
    cost_usd        REAL NOT NULL,
    PRIMARY KEY (hour, session)
) WITHOUT ROWID;
CREATE INDEX usage_session ON usage (session);

CREATE TABLE journal (
    id      INTEGER PRIMARY KEY,
    at      REAL NOT NULL,
    action  TEXT NOT NULL,
    session TEXT NOT NULL,
    cause   TEXT NOT NULL,
    outcome TEXT NOT NULL  -- "started" until it is finished.
);
CREATE INDEX journal_unfinished ON journal (id) WHERE outcome = 'started';

CREATE TABLE pairings (
    channel     TEXT NOT NULL,
    user        TEXT NOT NULL,
    name        TEXT NOT NULL,
    chat        TEXT NOT NULL,
    code        TEXT UNIQUE,  -- NULL once the person is admitted.
    at          REAL NOT NULL,
    PRIMARY KEY (channel, user)
);

-- Small JSON values: channels' cursors, the ids of progress messages.
CREATE TABLE facts (
    owner   TEXT NOT NULL,
    key     TEXT NOT NULL,
    value   TEXT NOT NULL,
    PRIMARY KEY (owner, key)
) WITHOUT ROWID;
