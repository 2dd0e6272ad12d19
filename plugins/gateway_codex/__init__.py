"""The codex plugin."""
