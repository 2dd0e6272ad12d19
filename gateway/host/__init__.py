"""The small, long-lived daemon that owns every child process. Its client is in `gateway.hosts`."""
