"""From a session to a channel: sending, files and the progress message."""
