"""The machines on which agents run: the gateway's own, and those behind a link."""
