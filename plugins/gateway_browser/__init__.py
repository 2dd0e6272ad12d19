"""The browser plugin."""
