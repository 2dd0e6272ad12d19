"""The config file: finding it, reading it, checking it and falling back when it is broken."""
