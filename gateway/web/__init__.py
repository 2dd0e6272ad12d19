"""The HTTP API. It is imported only when the config has an [http] table."""
