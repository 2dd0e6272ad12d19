"""The file that lets one machine join."""

import json
import ssl
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from gateway.config.names import NAME
from gateway.host.paths import write_private
from gateway.links import keys
from gateway.links.subjects import Subjects


@dataclass(frozen=True, kw_only=True)
class Ticket:
    machine: str
    url: str
    seed: str = field(repr=False)
    ca: str = field(default="", repr=False)  #: A private authority's certificate, as PEM.

    @property
    def subjects(self) -> Subjects:
        return Subjects(self.machine, keys.public_key(self.seed))

    def write(self, file: Path) -> None:
        write_private(file, json.dumps(asdict(self), indent=2) + "\n")

    @classmethod
    def read(cls, file: Path) -> "Ticket":
        with suppress(ValueError, TypeError, ssl.SSLError):
            match json.loads(file.read_bytes()):
                case {"machine": str(name), "url": str(url), "seed": str(seed), "ca": str(ca)}:
                    if ca:
                        ssl.create_default_context(cadata=ca)
                    if NAME.fullmatch(name) and keys.public_key(seed):
                        return cls(machine=name, url=url, seed=seed, ca=ca)
        raise ValueError(
            f"{file} is no ticket, or is damaged. Copy it again, or have `gateway machines add` "
            "write another."
        )
