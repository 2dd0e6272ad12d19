"""Reading each chat in order: first what was missed, from its history, then what arrives live."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial

from gateway.api import Incoming, Inlet, Refused, Sender, Unreachable, shorten
from gateway_discord import inbound
from gateway_discord.cursors import Cursors, moment, snowflake
from gateway_discord.inbound import Identity, Place
from gateway_discord.rest import Json, Rejected, Rest, patiently
from gateway_discord.settings import DiscordSettings

log = logging.getLogger(__name__)

_PAGE = 100
_THREAD_EXISTS = 160004
_CLOCK_SLACK = 300
#: Keeps reading history to a fifth of the 50 calls a second that Discord allows.
_HISTORY_PAUSE = 0.1


@dataclass
class Session:
    """What holds from one IDENTIFY to the next."""

    me: Identity
    #: The servers whose history is still to be read. None stands for the chats we list ourselves.
    unswept: set[str | None]
    #: Everything newer than this id arrives live.
    horizon: int = field(default_factory=lambda: snowflake(time.time() - _CLOCK_SLACK))
    places: dict[str, Place] = field(default_factory=dict)
    joined: dict[str | None, int] = field(default_factory=dict)  #: When, as an id, by server.
    caught_up: set[str] = field(default_factory=set)
    paged: set[str] = field(default_factory=set)  #: Messages from history that may also come live.


class Reader:
    def __init__(
        self, rest: Rest, inlet: Inlet, settings: DiscordSettings, cursors: Cursors
    ) -> None:
        self._rest = rest
        self._inlet = inlet
        self._settings = settings
        self._cursors = cursors
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._sweeping = asyncio.Lock()

    async def message(self, session: Session, message: Json, *, edited: bool) -> None:
        chat = message["channel_id"]
        async with self._turns[chat]:
            if not inbound.by_a_person(message):
                await self._skip(session, message)
                return
            place = await self._place(session, chat, message.get("guild_id"))
            await self._catch_up(session, place)
            if edited or message["id"] not in session.paged:
                try:
                    await self._store(session, place, [message], edited=edited)
                except BaseException:
                    session.caught_up.discard(chat)  # No later message may take the cursor past it.
                    raise

    async def command(self, session: Session, command: Incoming, guild: str | None) -> None:
        async with self._turns[command.chat]:
            place = await self._place(session, command.chat, guild)
            await self._catch_up(session, place)
            await self._note(place, command)
            await patiently(partial(self._inlet.receive, command))

    async def sweep_listed(self, session: Session) -> None:
        """Read the DMs of everybody who is allowed, and threads that may have been archived."""
        known = set(self._cursors.dms.values())
        for user in {*self._settings.allow_users, *(self._settings.admins or ())} - known:
            call = partial(self._rest.call, "POST", "/users/@me/channels")
            try:
                dm = await patiently(partial(call, json={"recipient_id": user}))
            except (Refused, Unreachable) as error:
                log.warning("Cannot open a DM with user %s: %s", user, error)
            else:
                await self._cursors.note_dm(dm["id"], user)
            await asyncio.sleep(_HISTORY_PAUSE)
        dms, threads = self._cursors.dms.items(), self._cursors.threads.items()
        places = [Place(chat) for chat, user in dms if self._inlet.allows(Sender(user, ""))]
        places += (Place(chat, guild, threaded=True) for chat, guild in reversed(threads))
        await self.sweep(session, None, places)

    async def sweep(self, session: Session, guild: str | None, places: Iterable[Place]) -> None:
        for place in places:
            async with self._sweeping:
                async with self._turns[place.id]:
                    asked = await self._catch_up(session, session.places.get(place.id, place))
                await asyncio.sleep(_HISTORY_PAUSE if asked else 0)
        session.unswept.discard(guild)
        if not session.unswept:
            await self._cursors.raise_floor(session.horizon)

    async def _place(self, session: Session, chat: str, guild: str | None) -> Place:
        if guild is None:
            return Place(chat)
        if chat not in session.places:
            get = partial(self._rest.call, "GET", "/channels/{channel_id}", channel_id=chat)
            try:
                session.places[chat] = Place.of(await patiently(get), guild)
            except (Refused, Unreachable):
                return Place(chat, guild)
        return session.places[chat]

    async def _skip(self, session: Session, message: Json) -> None:
        """Follow bots' messages now and then, so that a stream of them is never paged through."""
        chat = message["channel_id"]
        behind = moment(message["id"]) - moment(str(await self._cursors.position(chat)))
        if chat in session.caught_up and behind > 600:
            await self._cursors.advance(chat, message["id"])

    async def _catch_up(self, session: Session, place: Place) -> bool:
        """Read what this chat has past its cursor. Returns whether Discord had to be asked."""
        if place.id in session.caught_up:
            return False
        after = max(await self._cursors.position(place.id), session.joined.get(place.guild, 0))
        unread = place.newest is None or place.newest > after
        members: dict[str, Json | None] = {}
        while unread and (page := await self._page(place, after)):
            for message in filter(inbound.by_a_person, page):
                message["member"] = await self._member(place, message["author"]["id"], members)
            await self._store(session, place, page)
            session.paged.update(m["id"] for m in page if int(m["id"]) > session.horizon)
            if len(page) < _PAGE:
                break
            after = int(page[-1]["id"])
            await asyncio.sleep(_HISTORY_PAUSE)
        session.caught_up.add(place.id)
        if place.id in session.places:  # What Discord named as its newest is out of date by now.
            session.places[place.id] = replace(place, newest=None)
        return unread

    async def _page(self, place: Place, after: int) -> list[Json]:
        get = partial(self._rest.call, "GET", "/channels/{channel_id}/messages")
        query = {"after": after, "limit": _PAGE}
        try:
            page: list[Json] = await patiently(partial(get, query=query, channel_id=place.id))
        except (Refused, Unreachable) as error:
            log.info("Cannot read the history of channel %s: %s", place.id, error)
            return []
        return sorted(page, key=lambda message: int(message["id"]))

    async def _member(self, place: Place, user: str, cache: dict[str, Json | None]) -> Json | None:
        """History leaves out the author's roles."""
        if not (place.guild and self._settings.allow_roles):
            return None
        if user not in cache:
            get = partial(self._rest.call, "GET", "/guilds/{guild_id}/members/{user}")
            try:
                cache[user] = await patiently(partial(get, guild_id=place.guild, user=user))
            except (Refused, Unreachable):  # They have left.
                cache[user] = None
        return cache[user]

    async def _store(
        self, session: Session, place: Place, messages: list[Json], *, edited: bool = False
    ) -> None:
        batch = []
        for message in filter(inbound.by_a_person, messages):
            try:
                item = inbound.incoming(message, place, session.me, self._inlet.commands, edited)
            except (LookupError, TypeError, ValueError):
                log.exception("Skipped message %s, which cannot be read", message["id"])
                continue
            if item is None:
                continue
            if self._wants_thread(session, place, message, item):
                item = await self._into_thread(session, place, message, item)
            await self._note(place, item)
            batch.append(item)
        if batch:
            await patiently(partial(self._inlet.receive, *batch))
        if not edited:
            await self._cursors.advance(place.id, messages[-1]["id"])

    async def _note(self, place: Place, item: Incoming) -> None:
        if place.guild is None:
            await self._cursors.note_dm(item.chat, item.sender.id)
        elif item.threaded and item.addressed and self._inlet.allows(item.sender):
            await self._cursors.note_thread(item.chat, place.guild)

    def _wants_thread(self, session: Session, place: Place, message: Json, item: Incoming) -> bool:
        """The gateway's own commands are answered where they were given."""
        command = item.text.startswith("/") and item.text.split()[0][1:] in self._inlet.commands
        return (
            self._settings.threads
            and place.holds_threads
            and not command
            and inbound.mentions(message, session.me)
            and self._inlet.allows(item.sender)
        )

    async def _into_thread(
        self, session: Session, place: Place, message: Json, item: Incoming
    ) -> Incoming:
        """A thread takes the id of the message that it grows from, so there is only ever one."""
        if not (message.get("thread") or item.id in session.places):
            if item.revision:
                return item
            start = partial(
                self._rest.call,
                "POST",
                "/channels/{channel_id}/messages/{message_id}/threads",
                json={"name": shorten(" ".join(item.text.split()), 50) or "Conversation"},
                channel_id=place.id,
                message_id=item.id,
            )
            try:
                await patiently(start)
            except (Refused, Unreachable) as error:
                if not (isinstance(error, Rejected) and error.code == _THREAD_EXISTS):
                    log.warning("Answering in channel %s, not in a thread: %s", place.id, error)
                    return item
        # The message itself stays in the channel, where nothing in the thread can reply to it.
        return replace(item, chat=item.id, parent=item.chat, threaded=True, quotable=False)
