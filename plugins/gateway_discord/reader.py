"""Reading each chat in order: first what was missed, from its history, then what arrives live."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from gateway.api import (
    Cursors,
    Incoming,
    Inlet,
    RecentValues,
    Refused,
    Sender,
    StoreError,
    Unreachable,
    is_command,
    previews,
    with_retries,
)
from gateway_discord import inbound
from gateway_discord.inbound import BotIdentity, Chat
from gateway_discord.rest import ApiRefusal, Json, RestClient
from gateway_discord.settings import DiscordSettings
from gateway_discord.snowflakes import created_at, snowflake
from gateway_discord.starters import Starters

log = logging.getLogger(__name__)

_PAGE_SIZE = 100
_MAX_STRANGER_DMS = 200
_MAX_DMS = 10_000
_MAX_THREADS = 100
_THREAD_EXISTS = 160004
_CLOCK_SKEW = 300
_MAX_CURSOR_LAG = 600
#: Keeps reading history to a fifth of the 50 calls a second that Discord allows.
_HISTORY_PAUSE = 0.1


@dataclass
class ReaderState:
    """What is known of the bot and its chats. A RESUME keeps it, and an IDENTIFY resets it."""

    me: BotIdentity
    #: The servers whose history is still to be read. None stands for the chats we list ourselves.
    unread_guilds: set[str | None]
    #: Everything newer than this id arrives live.
    live_after: int = field(default_factory=lambda: snowflake(time.time() - _CLOCK_SKEW))
    chats: dict[str, Chat] = field(default_factory=dict)
    #: When the bot joined each server, as a snowflake.
    joined: dict[str | None, int] = field(default_factory=dict)
    #: The chats whose history has been read.
    caught_up: set[str] = field(default_factory=set)
    #: The messages that were read from history and may also arrive live.
    from_history: set[str] = field(default_factory=set)


class Reader:
    """Hands each chat's messages to the gateway in order, and moves the chat's cursor."""

    def __init__(
        self, rest: RestClient, inlet: Inlet, settings: DiscordSettings, cursors: Cursors
    ) -> None:
        self._rest = rest
        self._inlet = inlet
        self._settings = settings
        self._cursors = cursors
        # Discord names neither DMs nor old threads on connecting. The keys are stored.
        self._dms = RecentValues(inlet, "dms", _MAX_DMS)  # The user's id, by the DM's.
        self._threads = RecentValues(inlet, "threads", _MAX_THREADS)  # The server's, likewise.
        self._starters = Starters(rest)
        self._chat_locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._history_lock = asyncio.Lock()

    async def message(self, state: ReaderState, message: Json, *, edited: bool) -> None:
        chat_id = message["channel_id"]
        async with self._chat_locks[chat_id]:
            if not inbound.is_from_person(message):
                await self._skip(state, message)
                return
            chat = await self._chat(state, chat_id, message.get("guild_id"))
            try:
                await self._cursors.position(chat_id)
            except StoreError:  # History cannot be read yet, but the sender is to be warned.
                commands = self._inlet.commands
                await self._inlet.receive(
                    inbound.incoming(message, chat, state.me, commands, edited)
                )
                raise
            await self._catch_up(state, chat)
            if edited or message["id"] not in state.from_history:
                try:
                    await self._store(state, chat, [message], edited=edited)
                except BaseException:
                    # No later message may take the cursor past this one.
                    state.caught_up.discard(chat_id)
                    raise

    async def command(self, state: ReaderState, command: Incoming, guild: str | None) -> None:
        async with self._chat_locks[command.chat]:
            chat = await self._chat(state, command.chat, guild)
            with suppress(StoreError):  # The command may be /stop.
                await self._catch_up(state, chat)
            if " " in command.text:  # Only a command with words can be a prompt.
                command = await self._with_starter(state, chat, command)
            await self._list_chat(chat, command)
            await with_retries(partial(self._inlet.receive, command))

    async def catch_up_listed(self, state: ReaderState) -> None:
        """Read the DMs of everybody who is allowed, and threads that may have been archived."""
        known = set((await self._dms.all()).values())
        for user in {*self._settings.allow_users, *(self._settings.admins or ())} - known:
            call = partial(self._rest.call, "POST", "/users/@me/channels")
            try:
                dm = await with_retries(partial(call, json={"recipient_id": user}))
            except (Refused, Unreachable) as error:
                log.warning("Cannot open a DM with user %s: %s", user, error)
            else:
                await self._add_dm(dm["id"], user)
            await asyncio.sleep(_HISTORY_PAUSE)
        dms, threads = (await self._dms.all()).items(), list((await self._threads.all()).items())
        chats = [Chat(chat_id) for chat_id, user in dms if self._inlet.allows(Sender(user, ""))]
        chats += (Chat(chat_id, guild, threaded=True) for chat_id, guild in reversed(threads))
        await self.catch_up_guild(state, None, chats)

    async def catch_up_guild(
        self, state: ReaderState, guild: str | None, chats: Iterable[Chat]
    ) -> None:
        for chat in chats:
            async with self._history_lock:
                async with self._chat_locks[chat.id]:
                    asked = await self._catch_up(state, state.chats.get(chat.id, chat))
                await asyncio.sleep(_HISTORY_PAUSE if asked else 0)
        state.unread_guilds.discard(guild)
        if not state.unread_guilds:
            await self._cursors.advance_all(state.live_after)

    async def _chat(self, state: ReaderState, chat_id: str, guild: str | None) -> Chat:
        if guild is None:
            return Chat(chat_id)
        if chat_id not in state.chats:
            get = partial(self._rest.call, "GET", "/channels/{channel_id}", channel_id=chat_id)
            try:
                state.chats[chat_id] = Chat.of(await with_retries(get), guild)
            except (Refused, Unreachable):
                return Chat(chat_id, guild)
        return state.chats[chat_id]

    async def _skip(self, state: ReaderState, message: Json) -> None:
        """Move the cursor past bots' messages now and then, so that catching up stays short."""
        chat_id = message["channel_id"]
        behind = created_at(message["id"]) - created_at(str(await self._cursors.position(chat_id)))
        if chat_id in state.caught_up and behind > _MAX_CURSOR_LAG:
            await self._cursors.advance(chat_id, int(message["id"]))

    async def _catch_up(self, state: ReaderState, chat: Chat) -> bool:
        """Read what this chat has past its cursor. Returns whether Discord had to be asked."""
        if chat.id in state.caught_up:
            return False
        after = max(await self._cursors.position(chat.id), state.joined.get(chat.guild, 0))
        unread = chat.newest is None or chat.newest > after
        members: dict[str, Json | None] = {}
        while unread and (page := await self._page(chat, after)):
            for message in filter(inbound.is_from_person, page):
                message["member"] = await self._member(chat, message["author"]["id"], members)
            await self._store(state, chat, page)
            state.from_history.update(m["id"] for m in page if int(m["id"]) > state.live_after)
            if len(page) < _PAGE_SIZE:
                break
            after = int(page[-1]["id"])
            await asyncio.sleep(_HISTORY_PAUSE)
        state.caught_up.add(chat.id)
        if chat.id in state.chats:  # What Discord named as its newest is out of date by now.
            state.chats[chat.id] = replace(chat, newest=None)
        return unread

    async def _page(self, chat: Chat, after: int) -> list[Json]:
        get = partial(self._rest.call, "GET", "/channels/{channel_id}/messages")
        query = {"after": after, "limit": _PAGE_SIZE}
        try:
            page: list[Json] = await with_retries(partial(get, query=query, channel_id=chat.id))
        except (Refused, Unreachable) as error:
            log.info("Cannot read the history of channel %s: %s", chat.id, error)
            return []
        return sorted(page, key=lambda message: int(message["id"]))

    async def _member(self, chat: Chat, user: str, cache: dict[str, Json | None]) -> Json | None:
        """History leaves out the author's roles."""
        if not (chat.guild and self._settings.allow_roles):
            return None
        if user not in cache:
            get = partial(self._rest.call, "GET", "/guilds/{guild_id}/members/{user}")
            try:
                cache[user] = await with_retries(partial(get, guild_id=chat.guild, user=user))
            except (Refused, Unreachable):  # The author has left the server.
                cache[user] = None
        return cache[user]

    async def _store(
        self, state: ReaderState, chat: Chat, messages: list[Json], *, edited: bool = False
    ) -> None:
        batch = []
        for message in filter(inbound.is_from_person, messages):
            try:
                item = inbound.incoming(message, chat, state.me, self._inlet.commands, edited)
            except (LookupError, TypeError, ValueError):
                log.exception("Skipped message %s, which cannot be read", message["id"])
                continue
            item = await self._with_starter(state, chat, item)
            if self._wants_thread(state, chat, message, item):
                item = await self._into_thread(state, chat, message, item)
            await self._list_chat(chat, item)
            batch.append(item)
        if batch:
            await with_retries(partial(self._inlet.receive, *batch))
        if not edited:
            await self._cursors.advance(chat.id, int(messages[-1]["id"]))

    async def _with_starter(self, state: ReaderState, chat: Chat, item: Incoming) -> Incoming:
        if item.addressed and item.id != chat.id and self._inlet.allows(item.sender):
            return replace(item, starter=await self._starters.of(chat, state.me))
        return item

    async def _list_chat(self, chat: Chat, item: Incoming) -> None:
        """Keep a DM or a thread on the list that `catch_up_listed` reads."""
        if chat.guild is None:
            await self._add_dm(item.chat, item.sender.id)
        elif item.threaded and item.addressed and self._inlet.allows(item.sender):
            await self._threads.put({item.chat: chat.guild})

    async def _add_dm(self, chat: str, user: str) -> None:
        """Strangers' DMs are kept too, as they may be paired before they write again."""
        if chat not in (dms := await self._dms.all()):
            strangers = [c for c, u in dms.items() if not self._inlet.allows(Sender(u, ""))]
            await self._dms.put({**dict.fromkeys(strangers[:-_MAX_STRANGER_DMS]), chat: user})

    def _wants_thread(self, state: ReaderState, chat: Chat, message: Json, item: Incoming) -> bool:
        """The gateway's own commands are answered where they were given."""
        return (
            self._settings.threads
            and chat.holds_threads
            and not is_command(item.text, self._inlet)
            and inbound.mentions(message, state.me)
            and self._inlet.allows(item.sender)
        )

    async def _into_thread(
        self, state: ReaderState, chat: Chat, message: Json, item: Incoming
    ) -> Incoming:
        """A thread takes the id of the message that it grows from, so there is only ever one."""
        if not (message.get("thread") or item.id in state.chats):
            if item.revision:
                return item
            start = partial(
                self._rest.call,
                "POST",
                "/channels/{channel_id}/messages/{message_id}/threads",
                json={"name": previews.one_line(item.text, 50) or "Conversation"},
                channel_id=chat.id,
                message_id=item.id,
            )
            try:
                await with_retries(start)
            except (Refused, Unreachable) as error:
                if not (isinstance(error, ApiRefusal) and error.code == _THREAD_EXISTS):
                    log.warning("Answering in channel %s, not in a thread: %s", chat.id, error)
                    return item
        # The message itself stays in the channel, where nothing in the thread can reply to it.
        return replace(item, chat=item.id, parent=item.chat, threaded=True, quotable=False)
