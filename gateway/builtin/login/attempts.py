"""The latest uses of /login. They are stored, so that a code that comes late is still known."""

from dataclasses import dataclass, field

from gateway.base import serial
from gateway.contract.views import Address
from gateway.outbox.outbox import Outbox
from gateway.store import values
from gateway.store.database import Connection, Database
from gateway.store.outbox import OutboxMessage

_OWNER = "login attempts"
_KEPT = 50


@serial.stored("id channel chat user agent started_at over link expects_until digests pastes")
@dataclass(kw_only=True, slots=True)
class Attempt:
    """It never holds a code."""

    id: str
    channel: str
    chat: str
    user: str
    agent: str  #: As `logins.name` gives it.
    started_at: float
    over: bool = False  #: The chat has been told how it ended.
    link: str = ""
    expects_until: float = 0.0  #: Until then, what only looks like a code is taken for one.
    digests: list[str] = field(default_factory=list)  #: Of codes that are of no use any more.
    pastes: list[str] = field(default_factory=list)  #: The latest messages that held a code.

    @property
    def at(self) -> Address:
        return Address(self.channel, self.chat)

    @property
    def card(self) -> str:
        """The key of the message with the link."""
        return f"login:{self.id}"


class Attempts:
    def __init__(self, db: Database, outbox: Outbox) -> None:
        self._db, self._outbox = db, outbox
        self._all: list[Attempt] | None = None

    async def all(self) -> list[Attempt]:
        """Newest first. Only the first call reads the store."""
        if self._all is None:
            stored = await self._db.read(values.of, _OWNER)
            found = (serial.load(Attempt, text) for text in stored.values())
            if self._all is None:  # Somebody else may have loaded them while we read.
                self._all = sorted(found, key=lambda attempt: -attempt.started_at)
        return self._all

    async def add(self, attempt: Attempt) -> None:
        attempts = await self.all()
        await self.save(attempt)
        attempts.insert(0, attempt)
        while len(attempts) > _KEPT:
            await self._db.write(values.put, _OWNER, attempts.pop().id, None)

    async def save(self, attempt: Attempt, *messages: OutboxMessage) -> None:
        """Store it as it now is, together with what its chat is to be told."""
        text = serial.dump(attempt)

        def store(db: Connection) -> None:
            values.put(db, _OWNER, attempt.id, text)
            for message in messages:
                self._outbox.add(db, attempt.at, message)

        await self._db.write(store)

    async def stop_expecting(self, channel: str, user: str) -> None:
        """From now on, only what is certainly a code is held back from this person's agents."""
        for attempt in list(await self.all()):
            if (
                attempt.over
                and attempt.expects_until
                and (attempt.channel, attempt.user) == (channel, user)
            ):
                attempt.expects_until = 0
                await self.save(attempt)
