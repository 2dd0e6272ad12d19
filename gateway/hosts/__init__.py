"""The gateway's side of a host: the typed client, the connection and the workspace."""
