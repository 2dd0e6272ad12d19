"""`gateway.api.Inlet`: the gateway, as one running channel sees it."""

import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from gateway.channels.running import RunningChannel
from gateway.contract.messages import Incoming, Press, Sender
from gateway.contract.views import Address
from gateway.inbox.access import Access
from gateway.inbox.inbox import Inbox
from gateway.inbox.store_warnings import StoreWarnings
from gateway.inbox.typing_events import TypingEvents
from gateway.outbox.outbox import Outbox
from gateway.plugins.extensions import Extensions
from gateway.sessions.manager import SessionManager
from gateway.store import values
from gateway.store.database import Connection, Database


class ChannelInlet:
    def __init__(
        self,
        running: RunningChannel,
        *,
        inbox: Inbox,
        outbox: Outbox,
        access: Access,
        db: Database,
        warnings: StoreWarnings,
        extensions: Extensions,
        sessions: SessionManager,
        typing_events: TypingEvents,
        store_alert: Callable[[Connection, str, str], None],
        move_chat: Callable[[Address, Address], Awaitable[None]],
        without_codes: Callable[[str, Sequence[Incoming]], Awaitable[Sequence[Incoming]]],
    ) -> None:
        self._running, self._name = running, running.name
        self._inbox, self._outbox, self._access, self._db = inbox, outbox, access, db
        self._warnings, self._extensions, self._move_chat = warnings, extensions, move_chat
        self._sessions, self._store_alert = sessions, store_alert
        self._without_codes, self._typing_events = without_codes, typing_events
        self._unstored: dict[str, Any] = {}  # What `remember` has yet to store.

    @property
    def commands(self) -> Mapping[str, str]:
        return self._extensions.menu

    async def skills(self, chat: str) -> Mapping[str, str]:
        session = await self._sessions.current(Address(self._name, chat))
        return session.skills if session else {}

    async def receive(self, *messages: Incoming) -> None:
        waiting = [m for m in messages if _may_await_answer(m)]
        async with self._warnings.receiving(self._name, waiting):  # This also loads who is paired.
            # An allowed person's other messages may be parts of one that mentions the bot.
            ours = [m for m in messages if _may_await_answer(m) or self.allows(m.sender)]
            if ours and (kept := await self._without_codes(self._name, ours)):
                await self._inbox.receive(self._name, self._running.channel.account, kept)

    async def press(self, press: Press) -> str:
        async with self._warnings.receiving(self._name, [press]):
            toast = self._running.channel.limits.toasts
            return await self._inbox.press(self._name, press, toast=toast)

    async def moved(self, old: str, new: str) -> None:
        await self._move_chat(Address(self._name, old), Address(self._name, new))

    def reachable(self, chat: str) -> None:
        self._outbox.retry_now(Address(self._name, chat))

    def typing(
        self, chat: str, sender: Sender, *, private: bool = False, threaded: bool = False
    ) -> None:
        at = Address(self._name, chat)
        self._typing_events.heard(at, sender, private=private, threaded=threaded)

    def allows(self, sender: Sender) -> bool:
        return self._access.allows(self._name, sender)

    def heard(self) -> None:
        self._running.heard()

    def trouble(self, reason: str) -> None:
        self._running.trouble(reason)

    async def alert(self, markdown: str, key: str) -> None:
        await self._db.write(self._store_alert, f"channel:{self._name}:{key}", markdown)

    async def recall(self, key: str) -> Any:
        if key in self._unstored:
            return self._unstored[key]
        return await self._db.read(values.get, f"channel {self._name}", key)

    async def remember(self, key: str, value: Any) -> None:
        self._unstored[key] = json.loads(json.dumps(value))  # As it would come from the store.
        due = dict(self._unstored)

        def store(db: Connection) -> None:
            for entry in due.items():
                values.put(db, f"channel {self._name}", *entry)

        await self._db.write(store)
        self._unstored = {k: v for k, v in self._unstored.items() if k not in due or due[k] != v}


def _may_await_answer(message: Incoming) -> bool:
    return message.private or message.addressed or message.threaded
