"""The sandboxes of confined agents, each with a host inside, and which host a request is for."""
