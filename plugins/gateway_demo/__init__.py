"""`gateway demo`."""
