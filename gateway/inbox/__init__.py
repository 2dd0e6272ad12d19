"""From a channel to a session: access, storing, dispatching, prompts and attachments."""
