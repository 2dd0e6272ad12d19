"""The pty plugin."""
