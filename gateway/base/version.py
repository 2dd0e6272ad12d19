"""Which release this is."""

from functools import cache
from importlib import metadata

DISTRIBUTION = "coding-agent-gateway"


@cache
def version() -> str:
    return metadata.version(DISTRIBUTION)
