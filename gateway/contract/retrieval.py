"""The event by which a plugin that keeps notes tells others which of them were used."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True, kw_only=True)
class Retrieved:
    """An agent found notes in a search, or read one."""

    agent: str
    via: Literal["search", "get"]
    #: Paths under `<state_dir>/memory`, such as "main/deploys.md" and "shared/team.md".
    notes: tuple[str, ...]
    at: float
