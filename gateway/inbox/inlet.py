"""The door that a channel knocks on. Whatever is let in is stored before the channel hears so."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from gateway.app.context import Context
from gateway.channels.running import Link
from gateway.contract.messages import Incoming, Press, Sender
from gateway.contract.views import Address
from gateway.inbox import prompt_text as phrasing
from gateway.inbox.access import Access
from gateway.inbox.dispatcher import Dispatcher
from gateway.outbox.sender import Courier
from gateway.plugins.extensions import Extensions
from gateway.store import facts, inbox, sessions
from gateway.store.database import Connection
from gateway.store.outbox import Letter

log = logging.getLogger(__name__)

_TOAST_PATIENCE = 1.5
_DEEPEST_INBOX = 500


class ChannelInlet:
    def __init__(
        self,
        context: Context,
        access: Access,
        dispatcher: Dispatcher,
        courier: Courier,
        extensions: Extensions,
        moved: Callable[[Address, Address], Awaitable[None]],
        link: Link,
    ) -> None:
        self._context, self._db, self._link = context, context.db, link
        self._access, self._dispatcher, self._courier = access, dispatcher, courier
        self._extensions, self._moved = extensions, moved
        self._unfinished: dict[tuple[str, str], Incoming] = {}
        self._recent: dict[str, deque[float]] = {}

    @property
    def commands(self) -> Mapping[str, str]:
        return {n: c.description for n, c in self._extensions.commands.items() if c.description}

    async def receive(self, *messages: Incoming) -> None:
        whole = map(self._with_its_first_part, messages)
        if admitted := [(m, self.allows(m.sender)) for m in whole if _may_be_for_us(m)]:
            await self._db.write(self._store, admitted)
            await self._db.flush()

    async def press(self, press: Press) -> str:
        if not self.allows(press.sender):
            return "You are not allowed to use this bot."
        at = Address(self._link.name, press.chat)
        key = f"{at.channel}:{at.chat}:press:{press.id}"
        with self._dispatcher.toast(key) as toast:
            is_new = await self._db.write(inbox.add, key, at, press)
            self._dispatcher.wake(at, presses=True)
            await self._db.flush()
            if is_new:
                await asyncio.wait([toast], timeout=_TOAST_PATIENCE)
            return self._context.redact(toast.result()) if toast.done() else ""

    async def moved(self, old: str, new: str) -> None:
        await self._moved(Address(self._link.name, old), Address(self._link.name, new))

    def allows(self, sender: Sender) -> bool:
        return self._access.allows(self._link.name, sender)

    def heard(self) -> None:
        self._link.heard()

    def trouble(self, reason: str) -> None:
        self._link.trouble(reason)

    async def recall(self, key: str) -> Any:
        return await self._db.read(facts.get, f"channel {self._link.name}", key)

    async def remember(self, key: str, value: Any) -> None:
        await self._db.write(facts.put, f"channel {self._link.name}", key, value)

    def _with_its_first_part(self, message: Incoming) -> Incoming:
        """In a group, only the first part of an album or a split paste mentions the bot."""
        key = message.chat, message.sender.id
        if (before := self._unfinished.pop(key, None)) and phrasing.follows(before, message):
            message = replace(message, addressed=True)
        if (
            message.addressed
            and (message.album or message.continues)
            and self.allows(message.sender)
        ):
            self._unfinished[key] = message
        return message

    def _store(self, db: Connection, messages: list[tuple[Incoming, bool]]) -> None:
        for message, allowed in messages:
            at = Address(self._link.name, message.chat)
            if not allowed:
                log.info("%s: user %s is not allowed", at.channel, message.sender.id)
                if message.private:
                    self._access.offer_pairing(db, at, message.sender)
            elif message.private or message.addressed or sessions.was_prompted(db, at):
                self._accept(db, at, message)

    def _accept(self, db: Connection, at: Address, message: Incoming) -> None:
        revision = f":{message.revision}" if message.revision else ""
        key = f"{at.channel}:{self._link.channel.account}:{at.chat}:{message.id}{revision}"
        if not inbox.add(db, key, at, message):
            return
        if refusal := self._refusal(db, at, message):
            inbox.settle(db, [key], "refused", refusal)
            notice_key = f"refusal:{at.channel}:{at.chat}:{int(time.time() // 15)}"
            self._courier.enclose(db, at, Letter(refusal, key=notice_key))
        else:
            db.after_commit.append(partial(self._dispatcher.wake, at))
            db.after_commit.append(partial(self._courier.nudge, at))
            if message.text.strip() == "/stop":
                db.after_commit.append(partial(self._dispatcher.clear_the_way, at))

    def _refusal(self, db: Connection, at: Address, message: Incoming) -> str | None:
        if message.text.strip() == "/stop":
            return None
        if inbox.depth(db, at) > _DEEPEST_INBOX:
            return "⚠️ Too many messages are waiting here, so new ones are not being taken."
        # By the time of sending, so that what piled up while we were down is no burst.
        limit = self._context.config.limits.messages_per_minute
        recent = self._recent.setdefault(message.sender.id, deque())
        while recent and abs(message.sent_at - recent[0]) >= 60:
            recent.popleft()
        if len(recent) >= limit:
            return (
                f"⚠️ That is more than {limit} messages in a minute. Those past the limit were not "
                "taken: wait a minute, then send them again."
            )
        recent.append(message.sent_at)
        return None


def _may_be_for_us(message: Incoming) -> bool:
    return message.private or message.addressed or message.threaded
