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
    WrongToken,
    backoff,
)
from gateway_slack.chats import CLOCK_SKEW, SlackChat, position, ts_at
from gateway_slack.client import MALFORMED, Client, Json
from gateway_slack.inbound import Inbound, chat_of

log = logging.getLogger(__name__)

_MAX_THREADS = 100
_MAX_TURNED_AWAY = 100
_KINDS = "im,mpim,private_channel,public_channel"
_HISTORY_AWAITED = 5.0
#: A new thread shows only on its first message. In a DM, older ones are few enough to look at.
_DM_LOOKBACK = position(24 * 3600)
#: Slack allows 50 calls for history a minute. Past the first few, some are left for live messages.
_QUICK_READS = 20
_READ_PAUSE = 2.0


class Reader:
    """Lasts for one connection: Slack keeps no events for an app that is not connected."""

    def __init__(self, client: Client, inlet: Inlet, inbound: Inbound, cursors: Cursors) -> None:
        self._client, self._inlet, self._inbound, self._cursors = client, inlet, inbound, cursors
        self._live_after = position(time.time() - CLOCK_SKEW)
        #: No call lists the threads that have new replies, so the bot's are stored, each with the
        #: `ts` at which it joined.
        self._threads = RecentValues(inlet, "threads", _MAX_THREADS)
        #: Strangers' messages, which must not run if they are read again after pairing.
        self._turned_away = RecentValues(inlet, "turned away", _MAX_TURNED_AWAY)
        self._caught_up: set[SlackChat] = set()
        #: By conversation, so that a thread's messages follow the one that opened it.
        self._live_locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._history_locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def message(self, channel: str, message: Json, revision: str | None = None) -> None:
        chat = chat_of(channel, message)
        if chat.thread_ts and self._inbound.is_own(message):  # `gateway send` can begin there.
            return await self._join(chat.id, message["ts"])
        deadline = asyncio.get_running_loop().time() + _HISTORY_AWAITED
        async with self._live_locks[channel]:
            try:
                if not (items := await self._read(channel, message, revision)):
                    return None
                # Trouble with history or with the store must not keep a /stop from the gateway.
                with suppress(ChannelError, StoreError, TimeoutError):
                    async with asyncio.timeout_at(deadline):
                        await self._catch_up(SlackChat(channel))
                        await self._catch_up(chat)
                await self._store(message, items)
            except BaseException:
                self._caught_up.discard(chat)  # No later message may take the cursor past this one.
                raise
            if chat in self._caught_up and not revision:
                await self._cursors.advance(chat.id, position(message["ts"]))
        return None

    async def catch_up(self) -> None:
        """Read the bot's conversations and its latest threads, the likeliest first."""
        for pause in backoff(1, 60):
            try:
                conversations = await self._conversations()
                for number, chat in enumerate(await self._unread(conversations or [])):
                    await asyncio.sleep(_READ_PAUSE if number >= _QUICK_READS else 0)
                    await self._catch_up(chat)
                if conversations is not None:  # Or else each is read when it is next written in.
                    await self._cursors.advance_all(self._live_after)
                return
            except WrongToken:
                raise
            except (ChannelError, StoreError, TimeoutError) as error:
                log.warning("What was missed on Slack cannot be read yet: %s", error)
                await asyncio.sleep(error.seconds if isinstance(error, RetryLater) else pause)

    async def _read(
        self, channel: str, message: Json, revision: str | None = None
    ) -> list[Incoming]:
        """Nothing for a bot's message, or for the talk of strangers among themselves."""
        known = chat_of(channel, message).id in await self._known_threads()
        try:
            items = await self._inbound.read(channel, message, revision, in_known_thread=known)
        except MALFORMED:
            log.exception("Skipped a message of Slack, which cannot be read")
            return []
        ours = any(known or i.private or i.addressed or self._inlet.allows(i.sender) for i in items)
        return items if ours else []

    async def _conversations(self) -> list[Json] | None:
        """None if Slack will not list them. Doctor names the scope that is missing."""
        pages = self._client.pages(
            "users.conversations", "channels", types=_KINDS, exclude_archived=True
        )
        with suppress(Refused):
            return [each async for page in pages for each in page]
        return None

    async def _unread(self, conversations: list[Json]) -> list[SlackChat]:
        chats = [SlackChat.parse(chat) for chat in reversed(list(await self._threads.all()))]
        chats += (SlackChat(each["id"]) for each in conversations)
        strangers = {each["id"] for each in conversations if self._is_strangers(each)}
        unread = (chat for chat in chats if chat not in self._caught_up)
        return sorted(unread, key=lambda c: (c.id in strangers, not c.is_direct, not c.thread_ts))

    def _is_strangers(self, conversation: Json) -> bool:
        return "user" in conversation and not self._inlet.allows(Sender(conversation["user"], ""))

    async def _catch_up(self, chat: SlackChat) -> None:
        if chat not in self._caught_up:
            async with self._history_locks[chat.channel]:
                await self._read_history(chat)

    async def _read_history(self, chat: SlackChat) -> None:
        if chat in self._caught_up:
            return
        after, found = await self._cursors.position(chat.id), []
        lookback = _DM_LOOKBACK if chat.is_direct and not chat.thread_ts else 0
        try:
            found = await self._client.messages(chat, ts_at(after - lookback))
        except (Refused, Unreachable) as error:
            log.info("Cannot read the history of %s: %s", chat.id, error)
        turned_away, joined = (
            await self._turned_away.all(),
            (await self._threads.all()).get(chat.id),
        )
        for message in found:
            is_missed = position(message["ts"]) > after and message["ts"] not in turned_away
            is_here = chat_of(chat.channel, message) == chat
            if is_missed and is_here and (items := await self._read(chat.channel, message)):
                # By now, the gateway would take people's earlier talk for a prompt.
                was_talk = joined and message["ts"] < joined and not items[0].addressed
                if chat.is_direct or not was_talk:
                    await self._store(message, items)
            if not chat.thread_ts and (thread := await self._unread_thread(chat, message)):
                await self._read_history(thread)
        if found:
            await self._cursors.advance(chat.id, position(found[-1]["ts"]))
        self._caught_up.add(chat)

    async def _unread_thread(self, chat: SlackChat, message: Json) -> SlackChat | None:
        """History shows a thread's first message, and its replies that were sent to all."""
        if not (message.get("thread_ts") and self._may_concern_us(chat, message)):
            return None
        thread = SlackChat(chat.channel, message["thread_ts"])
        latest = position(message.get("latest_reply") or message["ts"])
        return thread if latest > await self._cursors.position(thread.id) else None

    def _may_concern_us(self, chat: SlackChat, starter: Json) -> bool:
        """Slack names the first five who replied. Other people's threads are not worth a call."""
        named = starter.get("reply_users", ())
        all_named = named and starter.get("reply_users_count") == len(named)
        return (
            chat.is_direct or not all_named or any(self._inlet.allows(Sender(u, "")) for u in named)
        )

    async def _store(self, message: Json, items: list[Incoming]) -> None:
        first = items[0]
        is_known = first.threaded and first.chat in await self._known_threads()
        await self._inlet.receive(*(replace(i, parent=None) if is_known else i for i in items))
        if not self._inlet.allows(first.sender):
            await self._turned_away.put({message["ts"]: ""})
        elif is_known or (first.threaded and (first.private or first.addressed)):
            await self._join(first.chat, message["ts"])

    async def _join(self, thread: str, ts: str) -> None:
        await self._threads.put({thread: (await self._threads.all()).get(thread, ts)})

    async def _known_threads(self) -> Container[str]:
        with suppress(StoreError):  # `receive` is to raise that, after it has warned the sender.
            return await self._threads.all()
        return ()
