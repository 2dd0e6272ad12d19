-- The platform's id for each part and file that was sent, by which a reply finds its message.
CREATE TABLE outbox_pieces (
    channel     TEXT NOT NULL,
    chat        TEXT NOT NULL,
    platform_id TEXT NOT NULL,
    entry       INTEGER NOT NULL REFERENCES outbox ON DELETE CASCADE,
    PRIMARY KEY (channel, chat, platform_id)
) WITHOUT ROWID;
CREATE INDEX outbox_pieces_entry ON outbox_pieces (entry);

-- Of earlier messages, only the last part of the text is known.
INSERT OR REPLACE INTO outbox_pieces
SELECT channel, chat, message, id FROM outbox WHERE message IS NOT NULL ORDER BY id;
