"""The keys of a fleet, as the gateway keeps them. Every function here blocks on the disk.

A machine's secret is in its ticket alone. The gateway has the public half, and its holder.
"""

import json
import os
import secrets
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from gateway.host.paths import write_private
from gateway.links.extra import require_nats

#: Within a state directory.
FOLDER = Path("private", "fleet")


@dataclass(frozen=True)
class Holder:
    """A computer that has joined with a ticket."""

    id: str  #: It lasts as long as that computer's folder of state directories.
    hostname: str  #: Only for people to read.


def new_seed() -> str:
    """The secret half of a new key."""
    require_nats()
    import nkeys

    return str(nkeys.encode_seed(secrets.token_bytes(32), nkeys.PREFIX_BYTE_USER).decode())


def public_key(seed: str) -> str:
    require_nats()
    import nkeys

    with suppress(nkeys.NkeysError, ValueError):
        prefix, secret = nkeys.decode_seed(seed.encode())
        if nkeys.encode_seed(secret, prefix) == seed.encode():  # Decoding ignores the checksum.
            return str(nkeys.from_seed(seed.encode()).public_key.decode())
    raise ValueError("the key is damaged")


def first_written(file: Path, text: str) -> str:
    """What the file holds, which is `text` unless it was there. Processes may race for it."""
    if not file.exists():
        draft = file.with_name(f".{secrets.token_hex(8)}")
        write_private(draft, text)
        with suppress(FileExistsError):
            os.link(draft, file)
        draft.unlink()
    return file.read_text()


class Keys:
    def __init__(self, state_dir: Path) -> None:
        self._state_dir, self._folder = state_dir, state_dir / FOLDER

    def gateway_seed(self) -> str:
        """The gateway's own secret, which is made when it is first asked for."""
        return first_written(self._made() / "gateway.seed", new_seed())

    def of(self, machine: str) -> str | None:
        """A machine's public key."""
        try:
            return (self._folder / f"{machine}.key").read_text()
        except FileNotFoundError:
            return None

    def all(self) -> dict[str, str]:
        """The public keys, by machine."""
        names = sorted(file.stem for file in self._folder.glob("*.key"))
        return {name: key for name in names if (key := self.of(name))}

    def add(self, machine: str, key: str) -> bool:
        """Whether this has replaced a key."""
        replaced = self.revoke(machine)
        write_private(self._made() / f"{machine}.key", key)
        return replaced

    def revoke(self, machine: str) -> bool:
        """Whether it had a key. Within a second, every `Links` has closed that key's streams."""
        if key := self.of(machine):
            (self._folder / f"{machine}.key").unlink(missing_ok=True)
            (self._folder / f"{key}.holder").unlink(missing_ok=True)
        return key is not None

    def holder(self, key: str, claimant: Holder) -> Holder:
        """A key belongs for good to the first computer that claims it."""
        text = first_written(self._folder / f"{key}.holder", json.dumps(asdict(claimant)))
        return Holder(**json.loads(text))

    def _made(self) -> Path:
        for folder in (self._state_dir, self._folder.parent, self._folder):
            folder.mkdir(0o700, parents=True, exist_ok=True)
        return self._folder
