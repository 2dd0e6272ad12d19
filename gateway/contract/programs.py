"""How an agent's program is detected and updated."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Program:
    """Each command is a fixed argument list that asks an installed tool, and names no index."""

    name: str
    version: Sequence[str]  #: Its output starts with the installed version,
    version_prefix: str = ""  #: or with this and then the version.
    latest: Sequence[str] | None = None  #: Its output starts with the newest version.
    update: Sequence[str] | None = None
