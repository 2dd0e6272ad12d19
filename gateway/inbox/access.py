"""The one access check, for messages, commands and buttons alike."""

import time
from collections.abc import Iterable
from functools import partial

from gateway.config.model import LiveConfig
from gateway.contract.extension import UserError
from gateway.contract.messages import Sender
from gateway.contract.views import Address
from gateway.outbox.outbox import Outbox
from gateway.sessions.session import Session
from gateway.store import pairings
from gateway.store.database import Connection, Database
from gateway.store.outbox import OutboxMessage
from gateway.store.pairings import Pairing

_REPEAT_CODE_AFTER = 600


class Access:
    """Knows who is allowed and who is an admin, from the config and from pairings."""

    def __init__(self, config: LiveConfig, db: Database, outbox: Outbox) -> None:
        self._config, self._db, self._outbox = config, db, outbox
        self._paired: list[Pairing] = []
        self.loaded = False  #: Until then, people who are paired would be taken for strangers.

    async def load(self) -> None:
        self._paired = [p for p in await self.pairings() if p.code is None]
        self.loaded = True

    def allows(self, channel: str, sender: Sender) -> bool:
        settings = self._config.current.channels.get(channel)
        return settings is not None and (
            settings.allows(sender.id, sender.roles) or sender.id in self._paired_on(channel)
        )

    def admins(self, channel: str) -> tuple[str, ...]:
        settings = self._config.current.channels.get(channel)
        if not settings:
            return ()
        if settings.admins is not None:
            return settings.admins
        return (*settings.allow_users, *self._paired_on(channel))[:1]

    def offer_pairing(self, db: Connection, at: Address, sender: Sender) -> None:
        if code := pairings.request(db, at, sender):
            text = (
                "This bot does not know you yet, so your message was not passed on. To let you in, "
                f"whoever runs it enters this on its machine:\n\n`gateway pair {code}`"
            )
            key = f"pairing:{code}:{int(time.time() // _REPEAT_CODE_AFTER)}"
            self._outbox.add(db, at, OutboxMessage(text, key=key))

    async def pair(self, code: str) -> Pairing:
        pairing = await self._db.write(pairings.admit, code)
        await self.load()
        welcome = OutboxMessage("You are in. Send your message again, or /help to look around.")
        await self._outbox.post(Address(pairing.channel, pairing.chat), welcome)
        return pairing

    async def revoke(self, user: str, channel: str | None) -> None:
        if not await self._db.write(pairings.revoke, user, channel):
            raise UserError(
                f"{user} is not paired. Anyone in allow_users is removed in the config."
            )
        await self._db.flush()
        await self.load()

    async def pairings(self) -> list[Pairing]:
        """The people who are paired, and those who wait to be."""
        return await self._db.read(pairings.everyone)

    async def enforce(self, sessions: Iterable[Session]) -> None:
        """Drop and end the work of people who are no longer allowed."""
        for session in sessions:
            await session.revoke(partial(self._bars, session.record.channel))

    def _bars(self, channel: str, sender: Sender) -> bool:
        return not self.allows(channel, sender)

    def _paired_on(self, channel: str) -> list[str]:
        return [pairing.user for pairing in self._paired if pairing.channel == channel]
