"""The small, long-lived process that owns every child, and the client that drives it."""
