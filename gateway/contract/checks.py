"""What `gateway doctor` reports."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    """One line of a check's report, and for a fault what to do about it."""

    level: Literal["ok", "warning", "error"]
    text: str
    fix: str = ""
