-- Where the session's agent runs. NULL is the gateway's own machine, and '' one yet to be chosen.
ALTER TABLE sessions ADD COLUMN machine TEXT;
