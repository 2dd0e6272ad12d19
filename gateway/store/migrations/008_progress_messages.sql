-- Every progress message that was sent, by which a reply to it finds its session.
CREATE TABLE progress_messages (
    channel     TEXT NOT NULL,
    chat        TEXT NOT NULL,
    platform_id TEXT NOT NULL,
    session     TEXT NOT NULL,  -- It may have been deleted since.
    created_at  REAL NOT NULL,
    PRIMARY KEY (channel, chat, platform_id)
);
CREATE INDEX progress_messages_age ON progress_messages (created_at);
