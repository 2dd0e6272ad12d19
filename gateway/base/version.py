"""Which release this is, and how to add to its installation."""

import shlex
import sys
from functools import cache
from importlib import metadata

DISTRIBUTION = "coding-agent-gateway"


@cache
def version() -> str:
    return metadata.version(DISTRIBUTION)


def extra_command(extra: str, python: str = sys.executable) -> str:
    """The shell command that installs one of the gateway's extras, however the gateway got there.

    pip finds the gateway itself installed, and so fetches only what the extra needs.
    """
    return shlex.join([python, "-m", "pip", "install", f"{DISTRIBUTION}[{extra}]"])
