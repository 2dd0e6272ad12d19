"""Receiving: gives each of Discord's events to a task, so that no chat waits for another."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from datetime import datetime
from functools import partial

from gateway.api import Cursors, Inlet, StoreError, retry_until_stored, task_group
from gateway_discord import inbound, menu
from gateway_discord.connection import Connection
from gateway_discord.inbound import BotIdentity, Chat
from gateway_discord.interactions import AUTOCOMPLETE, BUTTON, COMMAND, RecentCommands, Responder
from gateway_discord.reader import Reader, ReaderState
from gateway_discord.rest import Json, RestClient
from gateway_discord.settings import DiscordSettings
from gateway_discord.snowflakes import snowflake

_MAX_IN_FLIGHT = 1000
#: Categories, directories, and forums, which hold only threads.
_TYPES_WITHOUT_MESSAGES = (4, 14, 15, 16)


async def receive(
    rest: RestClient, inlet: Inlet, settings: DiscordSettings, commands: RecentCommands
) -> None:
    """Run until cancelled. What a failure leaves unstored, the next run finds in history."""
    cursors = Cursors(inlet, snowflake(time.time()))
    with suppress(StoreError):  # A first start notes its time, whether or not Discord answers.
        await cursors.load()
    reader = Reader(rest, inlet, settings, cursors)
    async with task_group() as tasks:
        router = _Router(rest, inlet, reader, tasks, commands)
        await Connection(rest, settings.gateway_url, inlet, router.handle).run()


class _Router:
    """Starts the task for each event. At `_MAX_IN_FLIGHT` tasks, it holds up the connection."""

    _state: ReaderState  # Both are set by READY, which is always the first event.
    _application: str

    def __init__(
        self,
        rest: RestClient,
        inlet: Inlet,
        reader: Reader,
        tasks: asyncio.TaskGroup,
        commands: RecentCommands,
    ) -> None:
        self._rest = rest
        self._inlet = inlet
        self._reader = reader
        self._tasks = tasks
        self._commands = commands
        self._slots = asyncio.Semaphore(_MAX_IN_FLIGHT)
        self._menu: Mapping[str, str] | None = None

    async def handle(self, event: str, data: Json) -> None:
        match event:
            case "READY":
                guilds = (guild["id"] for guild in data["guilds"])
                self._state = ReaderState(BotIdentity(data["user"]["id"]), {None, *guilds})
                self._application, self._menu = data["application"]["id"], None
                await self._start(partial(self._reader.catch_up_listed, self._state))
            case "GUILD_CREATE" if not data.get("unavailable"):
                await self._add_guild(data)
            case "CHANNEL_CREATE" | "THREAD_CREATE":
                self._state.chats[data["id"]] = Chat.of(data, data.get("guild_id"))
            case "MESSAGE_CREATE":
                await self._start(partial(self._reader.message, self._state, data, edited=False))
            case "MESSAGE_UPDATE" if self._is_edit(data):
                await self._start(partial(self._reader.message, self._state, data, edited=True))
            case "INTERACTION_CREATE":
                await self._start(partial(self._interaction, self._state, data))
            case "TYPING_START":
                self._typing(data)
        if self._inlet.commands != self._menu:
            self._menu = dict(self._inlet.commands)
            await self._start(
                partial(menu.sync_commands, self._rest, self._application, self._menu)
            )

    async def _start(self, work: Callable[[], Awaitable[None]]) -> None:
        async def run() -> None:
            try:
                # On this connection: Discord rations logins, and /stop must arrive.
                await retry_until_stored(work)
            finally:
                self._slots.release()

        await self._slots.acquire()
        self._tasks.create_task(run())

    async def _add_guild(self, guild: Json) -> None:
        state, guild_id = self._state, guild["id"]
        for role in guild.get("roles", ()):
            if (role.get("tags") or {}).get("bot_id") == state.me.user:
                state.me.roles.add(role["id"])
        if joined := guild.get("joined_at"):
            state.joined[guild_id] = snowflake(datetime.fromisoformat(joined).timestamp())
        channels = (*guild.get("channels", ()), *guild.get("threads", ()))
        chats = {
            c["id"]: Chat.of(c, guild_id)
            for c in channels
            if c["type"] not in _TYPES_WITHOUT_MESSAGES
        }
        state.chats |= chats
        state.caught_up -= chats.keys()  # A server that is back from an outage comes here too.
        await self._start(partial(self._reader.catch_up_guild, state, guild_id, chats.values()))

    def _typing(self, data: Json) -> None:
        if sender := inbound.typist(data):
            chat, private = self._state.chats.get(data["channel_id"]), not data.get("guild_id")
            threaded = bool(chat and chat.threaded)
            self._inlet.typing(data["channel_id"], sender, private=private, threaded=threaded)

    def _is_edit(self, message: Json) -> bool:
        """A pin, a link preview or a new thread also updates a message."""
        edited = inbound.edited_at(message) if inbound.is_from_person(message) else None
        return edited is not None and snowflake(edited) > self._state.live_after

    async def _interaction(self, state: ReaderState, data: Json) -> None:
        responder = Responder(self._rest, data)
        if data["type"] == COMMAND:
            command, guild = inbound.command(data), data.get("guild_id")
            if allowed := self._inlet.allows(command.sender):
                self._commands.add(command.chat, responder)
            stored = self._reader.command(state, command, guild)
            await responder.command(stored, expects_answer=allowed)
        elif data["type"] == BUTTON:
            await responder.press(self._inlet.press(inbound.press(data)))
        elif data["type"] == AUTOCOMPLETE:
            command = inbound.command(data)
            allowed = self._inlet.allows(command.sender)
            skills = await self._inlet.skills(command.chat) if allowed else {}
            await responder.suggest(menu.suggestions(data["data"], skills))
