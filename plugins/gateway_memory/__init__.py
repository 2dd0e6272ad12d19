"""The memory plugin."""
