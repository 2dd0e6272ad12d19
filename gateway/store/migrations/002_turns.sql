-- Turns that called tools.
CREATE TABLE turns (
    session     TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    id          INTEGER NOT NULL,
    record      TEXT NOT NULL,
    created_at  REAL NOT NULL,
    ended_at    REAL,
    PRIMARY KEY (session, id)
);
CREATE INDEX turns_age ON turns (created_at);
CREATE INDEX turns_end ON turns (ended_at);

CREATE TABLE turn_steps (
    id          INTEGER PRIMARY KEY,
    session     TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    turn        INTEGER NOT NULL,
    step        TEXT NOT NULL,
    created_at  REAL NOT NULL
);
CREATE INDEX turn_steps_turn ON turn_steps (session, turn);
CREATE INDEX turn_steps_age ON turn_steps (created_at);
