"""Sessions and their agents' processes. Begin with `session.py`."""
