"""Where everything arrives. It is stored before its sender hears so, and then dispatched."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial

from gateway.base.events import EventBus
from gateway.base.redaction import Redactor
from gateway.config.model import LiveConfig
from gateway.contract.extension import UserError
from gateway.contract.messages import Incoming, Press
from gateway.contract.views import Address
from gateway.inbox import parts, set_up
from gateway.inbox.access import Access
from gateway.inbox.dispatcher import MAX_WAITING, Dispatcher
from gateway.outbox.outbox import Outbox
from gateway.sessions.events import Settled
from gateway.store import inbox, sessions
from gateway.store.database import Connection, Database
from gateway.store.inbox import InjectedPrompt, Item, Result
from gateway.store.outbox import OutboxMessage

log = logging.getLogger(__name__)

MAX_PROMPT = 200_000
_TOAST_TIMEOUT = 1.5
_REPEAT_ANONYMOUS_AFTER = 60
_ANONYMOUS = (
    "⚠️ That was sent anonymously, so there is no telling whether its sender may use this bot. "
    "Send it again under your own name."
)


class Inbox:
    """Stores messages, presses and prompts, within the limits, and calls the dispatcher."""

    def __init__(
        self,
        config: LiveConfig,
        db: Database,
        access: Access,
        dispatcher: Dispatcher,
        outbox: Outbox,
        bus: EventBus,
        redact: Redactor,
    ) -> None:
        self._config, self._db, self._access = config, db, access
        self._dispatcher, self._outbox, self._redact = dispatcher, outbox, redact
        #: When each person's latest messages were sent, by channel and person.
        self._recent: dict[tuple[str, str], deque[float]] = {}
        self._group_parts = parts.GroupParts(MAX_WAITING)
        self._awaited: dict[str, list[asyncio.Event]] = {}
        bus.listen(Settled, self._settled)

    async def receive(self, channel: str, account: str, messages: Sequence[Incoming]) -> None:
        """Store people's messages, and flush them to disk. A repeat is dropped by its key."""
        checked = [(m, self._access.allows(channel, m.sender)) for m in messages]

        def store(db: Connection) -> None:
            chats: dict[Address, None] = {}
            for message, allowed in checked:
                if not allowed:
                    self._turn_away(db, Address(channel, message.chat), message)
                    continue
                for part in self._for_the_bot(db, channel, message):
                    at = Address(channel, part.chat)
                    if self._store(db, at, account, part):
                        chats[at] = None
            for at in chats:
                self._dispatcher.dispatch(db, at)
                db.after_commit.append(partial(self._outbox.retry_now, at))

        await self._db.write(store)
        await self._db.flush()

    async def press(self, channel: str, press: Press, *, toast: bool) -> str:
        """Store a press of a button. With `toast`, return the presser's words if they come soon."""
        if not self._access.allows(channel, press.sender):
            return "You are not allowed to use this bot."
        at = Address(channel, press.chat)
        key = f"{at.channel}:{at.chat}:press:{press.id}"
        with self._dispatcher.toast(key) if toast else nullcontext() as words:
            is_new = await self._db.write(self._add, key, at, press)
            await self._db.flush()
            if words and is_new:
                await asyncio.wait([words], timeout=_TOAST_TIMEOUT)
            return self._redact(words.result()) if words and words.done() else ""

    async def inject(self, key: str, at: Address, prompt: InjectedPrompt) -> None:
        """Store a prompt from a plugin, the operator or the HTTP API."""
        length = len(prompt.text.strip())
        if length > MAX_PROMPT or not (length or prompt.files):
            raise UserError(f"A message is 1 to {MAX_PROMPT:,} characters.")
        await self._db.write(self._add, key, at, prompt)
        await self._db.flush()

    async def outcome(self, key: str, seconds: float) -> Result | None:
        """What became of an item, waiting a while for it to be settled."""
        settled = asyncio.Event()
        self._awaited.setdefault(key, []).append(settled)
        try:
            result = await self._db.read(inbox.result, key)
            if not result or result.outcome:
                return result
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await settled.wait()
            return await self._db.read(inbox.result, key)
        finally:
            self._awaited[key].remove(settled)
            if not self._awaited[key]:
                del self._awaited[key]

    def _settled(self, event: Settled) -> None:
        for key in event.keys:
            for settled in self._awaited.get(key, ()):
                settled.set()

    def _add(self, db: Connection, key: str, at: Address, body: Press | InjectedPrompt) -> bool:
        is_new = inbox.add(db, key, at, body)
        self._dispatcher.dispatch(db, at, presses=isinstance(body, Press))
        return is_new

    def _turn_away(self, db: Connection, at: Address, message: Incoming) -> None:
        if not (message.private or message.addressed or self._needs_no_mention(db, at, message)):
            return
        log.info("%s: user %s is not allowed", at.channel, message.sender.id or "(anonymous)")
        if not message.sender.id:
            key = f"anonymous:{at.channel}:{at.chat}:{int(time.time() // _REPEAT_ANONYMOUS_AFTER)}"
            self._outbox.add(db, at, OutboxMessage(_ANONYMOUS, key=key, minor=True))
        elif message.private:
            self._access.offer_pairing(db, at, message.sender)

    def _for_the_bot(self, db: Connection, channel: str, message: Incoming) -> list[Incoming]:
        """Nothing for a group's own talk. Else the message, behind any parts that it claims."""
        at = Address(channel, message.chat)
        if message.threaded and self._was_prompted(db, at):
            return [replace(message, starter=None)]
        if message.private or message.addressed:
            return self._group_parts.ending_with(channel, message)
        if message.threaded and self._is_set_up(db, at):
            return [message]
        part = self._group_parts.claim(db, at, message)
        return [part] if part else []

    def _needs_no_mention(self, db: Connection, at: Address, message: Incoming) -> bool:
        return message.threaded and self.hears_all_of_thread(db, at)

    def hears_all_of_thread(self, db: Connection, at: Address) -> bool:
        return self._was_prompted(db, at) or self._is_set_up(db, at)

    def _was_prompted(self, db: Connection, at: Address) -> bool:
        """A thread's first prompt counts from its arrival: it may take long to reach a session."""
        return sessions.was_prompted(db, at) or self._dispatcher.has_prompt_waiting(db, at)

    def _is_set_up(self, db: Connection, at: Address) -> bool:
        return set_up.is_noted(db, at) or self._dispatcher.has_set_up_waiting(db, at)

    def _store(self, db: Connection, at: Address, account: str, message: Incoming) -> bool:
        """Whether there is something new to dispatch."""
        key = f"{at.channel}:{account}:{at.chat}:{message.id}"
        if message.revision:
            if (before := inbox.latest_version(db, key)) and _content(before) == _content(message):
                return False
            key = f"{key}:{message.revision}"
        last = inbox.latest_from(db, at, message.sender.id) if parts.is_forward(message) else None
        if not inbox.add(db, key, at, message):
            return False
        if self._dispatcher.is_urgent(message):
            db.after_commit.append(partial(self._dispatcher.cancel_downloads, at))
        elif refusal := self._refusal(db, at, message, last):
            inbox.settle(db, [key], "refused", refusal)
            notice_key = f"refusal:{at.channel}:{at.chat}:{int(time.time() // 15)}"
            self._outbox.add(db, at, OutboxMessage(refusal, key=notice_key))
            return False
        return True

    def _refusal(
        self, db: Connection, at: Address, message: Incoming, last: Item | None
    ) -> str | None:
        """`last` is the message before a forward: the two count as one, if that was taken."""
        if inbox.depth(db, at) > MAX_WAITING:
            return "⚠️ Too many messages are waiting here, so new ones are not being taken."
        if last and isinstance(last.body, Incoming) and parts.follows(last.body, message):
            result = inbox.result(db, last.key)
            if result and result.outcome != "refused":
                return None
        # Counted by the time of sending, so that what piled up while we were down is no burst.
        limit = self._config.current.limits.messages_per_minute
        recent = self._recent.setdefault((at.channel, message.sender.id), deque())
        while recent and abs(message.sent_at - recent[0]) >= 60:
            recent.popleft()
        if len(recent) >= limit:
            return (
                f"⚠️ That is more than {limit} messages in a minute. Those past the limit were not "
                "taken: wait a minute, then send them again."
            )
        recent.append(message.sent_at)
        return None


def _content(message: Incoming) -> object:
    """What a person can change by an edit. A file's `ref` changes by itself."""
    return message.text, [(file.name, file.size) for file in message.attachments]
