"""Receiving: gives each of Discord's events to a task, so that no chat waits for another."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from datetime import datetime
from functools import partial

from gateway.api import Inlet
from gateway_discord import inbound
from gateway_discord.connection import Connection
from gateway_discord.cursors import Cursors, snowflake
from gateway_discord.inbound import Identity, Place
from gateway_discord.interactions import BUTTON, COMMAND, Exchange, sync_commands
from gateway_discord.reader import Reader, Session
from gateway_discord.rest import Json, Rest
from gateway_discord.settings import DiscordSettings

_MAX_IN_FLIGHT = 1000
_NO_MESSAGES = (4, 14, 15, 16)  # Categories, directories, and forums, which hold only threads.


async def receive(rest: Rest, inlet: Inlet, settings: DiscordSettings) -> None:
    """Run until cancelled. What a failure leaves unstored, the next run finds in history."""
    reader = Reader(rest, inlet, settings, await Cursors.load(inlet, time.time()))
    try:
        async with asyncio.TaskGroup() as tasks:
            router = _Router(rest, inlet, reader, tasks)
            await Connection(rest, settings.gateway_url, inlet, router.handle).run()
    except ExceptionGroup as group:
        raise group.exceptions[0] from None


class _Router:
    _session: Session  # Both are set by READY, which is always the first event.
    _application: str

    def __init__(self, rest: Rest, inlet: Inlet, reader: Reader, tasks: asyncio.TaskGroup) -> None:
        self._rest = rest
        self._inlet = inlet
        self._reader = reader
        self._tasks = tasks
        self._room = asyncio.Semaphore(_MAX_IN_FLIGHT)
        self._menu: Mapping[str, str] | None = None

    async def handle(self, event: str, data: Json) -> None:
        match event:
            case "READY":
                guilds = (guild["id"] for guild in data["guilds"])
                self._session = Session(Identity(data["user"]["id"]), {None, *guilds})
                self._application, self._menu = data["application"]["id"], None
                await self._start(partial(self._reader.sweep_listed, self._session))
            case "GUILD_CREATE" if not data.get("unavailable"):
                await self._guild(data)
            case "CHANNEL_CREATE" | "THREAD_CREATE":
                self._session.places[data["id"]] = Place.of(data, data.get("guild_id"))
            case "MESSAGE_CREATE":
                await self._start(partial(self._reader.message, self._session, data, edited=False))
            case "MESSAGE_UPDATE" if self._is_edit(data):
                await self._start(partial(self._reader.message, self._session, data, edited=True))
            case "INTERACTION_CREATE":
                await self._start(partial(self._interaction, self._session, data))
        if self._inlet.commands != self._menu:
            self._menu = dict(self._inlet.commands)
            await self._start(partial(sync_commands, self._rest, self._application, self._menu))

    async def _start(self, work: Callable[[], Awaitable[None]]) -> None:
        async def run() -> None:
            try:
                await work()
            finally:
                self._room.release()

        await self._room.acquire()
        self._tasks.create_task(run())

    async def _guild(self, guild: Json) -> None:
        session, guild_id = self._session, guild["id"]
        for role in guild.get("roles", ()):
            if (role.get("tags") or {}).get("bot_id") == session.me.user:
                session.me.roles.add(role["id"])
        if joined := guild.get("joined_at"):
            session.joined[guild_id] = snowflake(datetime.fromisoformat(joined).timestamp())
        channels = (*guild.get("channels", ()), *guild.get("threads", ()))
        places = {c["id"]: Place.of(c, guild_id) for c in channels if c["type"] not in _NO_MESSAGES}
        session.places |= places
        session.caught_up -= places.keys()  # This is also how a server returns from an outage.
        await self._start(partial(self._reader.sweep, session, guild_id, places.values()))

    def _is_edit(self, message: Json) -> bool:
        """A pin, a link preview or a new thread also updates a message."""
        edited = inbound.edited_at(message) if inbound.by_a_person(message) else None
        return edited is not None and snowflake(edited) > self._session.horizon

    async def _interaction(self, session: Session, data: Json) -> None:
        exchange = Exchange(self._rest, data)
        if data["type"] == COMMAND:
            command, guild = inbound.command(data), data.get("guild_id")
            await exchange.command(self._reader.command(session, command, guild))
        elif data["type"] == BUTTON:
            await exchange.press(self._inlet.press(inbound.press(data)))
