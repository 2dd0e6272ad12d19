"""The built-in operations on sessions, pairing and the outbox, for the CLI and for HTTP."""
