"""Stand-ins for the chat platforms, `Chat` on top of them, and scripts that tests share."""
