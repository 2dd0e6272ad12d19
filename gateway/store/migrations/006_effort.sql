ALTER TABLE sessions ADD COLUMN effort TEXT;  -- NULL where the agent's own default applies.
