"""Reading each chat in order: first what was missed, from its history, then what arrives live."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Container
from contextlib import suppress
from dataclasses import replace

from gateway.api import (
    ChannelError,
    Cursors,
    Incoming,
    Inlet,
    RecentValues,
    Refused,
    RetryLater,
    Sender,
    StoreError,
    Unreachable,
    backoff,
)
from gateway_slack.chats import SlackChat, position, ts_at
from gateway_slack.client import Client, Json
from gateway_slack.inbound import Inbound, chat_of

log = logging.getLogger(__name__)

_CLOCK_SKEW = 300
_MAX_THREADS = 100
_KINDS = "im,mpim,private_channel,public_channel"
_HISTORY_AWAITED = 5.0
#: Slack allows 50 calls for history a minute. Past the first few, some are left for live messages.
_QUICK_READS = 20
_READ_PAUSE = 2.0


class Reader:
    """Lasts for one connection: Slack keeps no events for an app that is not connected."""

    def __init__(self, client: Client, inlet: Inlet, inbound: Inbound, cursors: Cursors) -> None:
        self._client, self._inlet, self._inbound, self._cursors = client, inlet, inbound, cursors
        self._live_after = position(time.time() - _CLOCK_SKEW)
        #: No call lists the threads that have new replies, so those with a session are stored.
        self._threads = RecentValues(inlet, "threads", _MAX_THREADS)
        self._caught_up: set[SlackChat] = set()
        #: By conversation, so that a thread's messages follow the one that opened it.
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def message(self, channel: str, message: Json, revision: str | None = None) -> None:
        chat = chat_of(channel, message)
        async with self._locks[channel]:
            if not (items := await self._read(channel, message, revision)):
                return
            # Trouble with history or with the store must not keep a /stop from the gateway.
            with suppress(ChannelError, StoreError, TimeoutError):
                async with asyncio.timeout(_HISTORY_AWAITED):
                    await self._catch_up(SlackChat(channel))
                    await self._catch_up(chat)
            try:
                await self._store(items)
            except BaseException:
                self._caught_up.discard(chat)  # No later message may take the cursor past this one.
                raise
            if chat in self._caught_up and not revision:
                await self._cursors.advance(chat.id, position(message["ts"]))

    async def catch_up(self) -> None:
        """Read the bot's conversations and its latest threads, the likeliest first."""
        for pause in backoff(1, 60):
            try:
                for number, chat in enumerate(await self._unread_chats()):
                    await asyncio.sleep(_READ_PAUSE if number >= _QUICK_READS else 0)
                    async with self._locks[chat.channel]:
                        await self._catch_up(chat)
                await self._cursors.advance_all(self._live_after)
                return
            except (ChannelError, StoreError) as error:
                log.warning("What was missed on Slack cannot be read yet: %s", error)
                await asyncio.sleep(error.seconds if isinstance(error, RetryLater) else pause)

    async def _read(
        self, channel: str, message: Json, revision: str | None = None
    ) -> list[Incoming]:
        """A stranger's words to the bot must move the cursor, or they could run after pairing."""
        items = await self._inbound.read(channel, message, revision)
        for item in items[:1]:
            for_the_bot = item.private or item.addressed or item.chat in await self._known_threads()
            if for_the_bot or self._inlet.allows(item.sender):
                return items
        return []

    async def _unread_chats(self) -> list[SlackChat]:
        chats = [SlackChat.parse(chat) for chat in reversed(list(await self._threads.all()))]
        pages = self._client.pages(
            "users.conversations", "channels", types=_KINDS, exclude_archived=True
        )
        with suppress(Refused):  # Doctor names the scope that is missing.
            async for page in pages:
                chats += (SlackChat(each["id"]) for each in page if not self._is_strangers(each))
        unread = (chat for chat in chats if chat not in self._caught_up)
        return sorted(unread, key=lambda chat: (not chat.is_direct, not chat.thread_ts))

    def _is_strangers(self, conversation: Json) -> bool:
        return "user" in conversation and not self._inlet.allows(Sender(conversation["user"], ""))

    async def _catch_up(self, chat: SlackChat) -> None:
        if chat in self._caught_up:
            return
        after, found = await self._cursors.position(chat.id), []
        try:
            found = await self._client.messages(chat, ts_at(after))
        except (Refused, Unreachable) as error:
            log.info("Cannot read the history of %s: %s", chat.id, error)
        missed = [
            m for m in found if chat_of(chat.channel, m) == chat and position(m["ts"]) > after
        ]
        for message in missed:
            if items := await self._read(chat.channel, message):
                await self._store(items)
            if message.get("reply_count") and self._may_concern_us(chat, message):
                await self._catch_up(SlackChat(chat.channel, message["ts"]))
        if missed:
            await self._cursors.advance(chat.id, position(missed[-1]["ts"]))
        self._caught_up.add(chat)

    def _may_concern_us(self, chat: SlackChat, starter: Json) -> bool:
        """Slack names the first five who replied. Other people's threads are not worth a call."""
        named = starter.get("reply_users", ())
        all_named = named and starter.get("reply_users_count") == len(named)
        return (
            chat.is_direct or not all_named or any(self._inlet.allows(Sender(u, "")) for u in named)
        )

    async def _store(self, items: list[Incoming]) -> None:
        first = items[0]
        is_known = first.threaded and first.chat in await self._known_threads()
        await self._inlet.receive(*(replace(i, parent=None) if is_known else i for i in items))
        opens = first.threaded and (first.private or first.addressed)
        if (is_known or opens) and self._inlet.allows(first.sender):
            await self._threads.put({first.chat: ""})

    async def _known_threads(self) -> Container[str]:
        with suppress(StoreError):  # `receive` is to raise that, after it has warned the sender.
            return await self._threads.all()
        return ()
