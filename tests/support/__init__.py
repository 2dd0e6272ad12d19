"""Stand-ins for the chat platforms, and the harness that drives a whole gateway."""
