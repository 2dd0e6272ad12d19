"""Which config file is meant."""

import os
from dataclasses import dataclass
from pathlib import Path

from gateway.config import places


@dataclass(frozen=True)
class Source:
    """A config path, and whether somebody named it. Only the default one may be absent."""

    path: Path
    named: bool

    @classmethod
    def of(cls, option: Path | None) -> "Source":
        return cls((option or places.default_config()).expanduser().absolute(), option is not None)

    def now_named(self) -> "Source":
        """Once a file has been there, its absence is a mistake and no wish for the defaults."""
        return Source(self.path, not self.is_absent)

    @property
    def is_absent(self) -> bool:
        return not self.named and not os.path.lexists(self.path)
