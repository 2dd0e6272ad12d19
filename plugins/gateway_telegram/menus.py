"""The command menus: one for everybody, and one for each chat in which there are skills."""

import asyncio
import logging
import re
import zlib
from collections.abc import Mapping
from contextlib import suppress

from telegram import BotCommandScopeChat

from gateway.api import ChannelError, Inlet, Refused, StoreError, Unreachable, shorten
from gateway_telegram.chats import TelegramChat
from gateway_telegram.client import Bot, as_channel_errors

log = logging.getLogger(__name__)

_CALL_TIMEOUT = 10
_PAUSE = 1.0
_MAX_COMMANDS = 100
_MAX_TOPICS = 20


class Menus:
    """Keeps the menus up to date. One that could not be set is tried again at its next `check`."""

    def __init__(self, bot: Bot, account: str) -> None:
        self._bot, self._account = bot, account
        self._due: set[str] = set()
        self._wanted = asyncio.Event()
        self._commands: Mapping[str, str] | None = None  # Those that every menu has.
        #: The skills in each chat's menu, by topic: the topics of a forum share one menu.
        self._skills: dict[str, dict[str, dict[str, str]]] = {}

    def check(self, chat: str | None = None) -> None:
        """The gateway's commands may have changed, and so may this chat's skills."""
        if chat:
            self._due.add(chat)
        self._wanted.set()

    async def run(self, inlet: Inlet) -> None:
        self._commands = None
        while await self._wanted.wait():
            self._wanted.clear()
            try:
                if inlet.commands != self._commands:
                    await self._update_all(inlet, dict(inlet.commands))
                while self._due:
                    await self._update_chat(inlet, self._due.pop())
            except Exception as error:  # No menu is worth the connection.
                expected = isinstance(error, ChannelError | StoreError)
                log.warning("A command menu was not updated: %s", error, exc_info=not expected)
                await asyncio.sleep(_PAUSE)

    async def _update_all(self, inlet: Inlet, commands: Mapping[str, str]) -> None:
        self._skills = await inlet.recall("skills") or {}
        await self._set(commands)
        # A chat's menu takes the place of everybody's, so it has the gateway's commands too.
        digest = zlib.crc32(repr((self._account, commands)).encode())
        if await inlet.recall("menu") != digest:
            for chat_id, topics in self._skills.items():
                await self._set_for_chat(chat_id, commands, topics)
            await inlet.remember("menu", digest)
        self._commands = commands

    async def _update_chat(self, inlet: Inlet, chat: str) -> None:
        chat_id, skills = str(TelegramChat.parse(chat).id), dict(await inlet.skills(chat))
        before = self._skills.get(chat_id, {})
        if skills == before.get(chat, {}):
            return
        latest = [*(before | {chat: skills}).items()][-_MAX_TOPICS:]
        topics = {topic: listed for topic, listed in latest if listed}
        if _together(topics) != _together(before):
            await self._set_for_chat(chat_id, inlet.commands, topics)
        self._skills = {c: t for c, t in (self._skills | {chat_id: topics}).items() if t}
        await inlet.remember("skills", self._skills)

    async def _set_for_chat(
        self, chat_id: str, commands: Mapping[str, str], topics: Mapping[str, Mapping[str, str]]
    ) -> None:
        scope = BotCommandScopeChat(int(chat_id))
        with suppress(Refused, Unreachable):  # The bot is no longer in that chat.
            if skills := _together(topics):
                await self._set({**commands, **skills, **commands}, scope)
            else:
                with as_channel_errors():
                    await self._bot.delete_my_commands(scope, read_timeout=_CALL_TIMEOUT)
        await asyncio.sleep(_PAUSE)

    async def _set(
        self, commands: Mapping[str, str], scope: BotCommandScopeChat | None = None
    ) -> None:
        menu = [
            (name, shorten(about.strip() or name, 256))
            for name, about in commands.items()
            if re.fullmatch(r"[a-z0-9_]{1,32}", name)
        ]
        try:
            with as_channel_errors():
                await self._bot.set_my_commands(
                    menu[:_MAX_COMMANDS], scope, read_timeout=_CALL_TIMEOUT
                )
        except Refused as error:
            log.warning("A command menu was refused: %s", error)


def _together(topics: Mapping[str, Mapping[str, str]]) -> dict[str, str]:
    return {name: about for skills in topics.values() for name, about in skills.items()}
