"""People who asked to be let in, and those whom the operator admitted."""

import secrets
import time
from dataclasses import dataclass
from sqlite3 import Connection

from gateway.contract.extension import UserError
from gateway.contract.messages import Sender
from gateway.contract.views import Address

CODE_LIFETIME = 3600
_MAX_WAITING = 50
_ALPHABET = "ABCDEFGHJKMNPQRSTUVWXYZ23456789"  # Nothing that reads like something else.


@dataclass(frozen=True, slots=True)
class Pairing:
    channel: str
    user: str
    name: str
    chat: str
    code: str | None
    at: float


def everyone(db: Connection) -> list[Pairing]:
    """In the order in which they asked or were admitted."""
    query = "SELECT * FROM pairings WHERE code IS NULL OR at > ? ORDER BY at"
    return [Pairing(*row) for row in db.execute(query, (time.time() - CODE_LIFETIME,))]


def request(db: Connection, at: Address, sender: Sender) -> str | None:
    """This person's code, or None if too many people are waiting."""
    now = time.time()
    db.execute("DELETE FROM pairings WHERE code IS NOT NULL AND at <= ?", (now - CODE_LIFETIME,))
    query = "SELECT user, code FROM pairings WHERE channel = ? AND code IS NOT NULL"
    waiting: dict[str, str] = dict(map(tuple, db.execute(query, (at.channel,))))
    if sender.id in waiting or len(waiting) >= _MAX_WAITING:
        return waiting.get(sender.id)
    code = "".join(secrets.choice(_ALPHABET) for _ in range(8))
    db.execute(
        "INSERT OR IGNORE INTO pairings VALUES (?, ?, ?, ?, ?, ?)",
        (at.channel, sender.id, sender.name, at.chat, code, now),
    )
    return code


def admit(db: Connection, code: str) -> Pairing:
    code = code.strip().upper()
    for pairing in everyone(db):
        if pairing.code == code:
            db.execute(
                "UPDATE pairings SET code = NULL, at = ? WHERE code = ?", (time.time(), code)
            )
            return pairing
    raise UserError(
        "Nobody is waiting with that code. A code lasts an hour; a message gets another."
    )


def revoke(db: Connection, user: str, channel: str | None) -> int:
    query = "DELETE FROM pairings WHERE user = ?1 AND (?2 IS NULL OR channel = ?2)"
    return db.execute(query, (user, channel)).rowcount
