CREATE INDEX history_age ON history (at);
