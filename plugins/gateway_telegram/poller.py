"""Receiving: the long poll, which confirms an update only once the gateway has stored it."""

import asyncio
import logging
import re
import time
from collections.abc import Mapping
from typing import Any

from telegram import CallbackQuery, Update, User

from gateway.api import ChannelError, Incoming, Inlet, Refused, RetryLater, shorten
from gateway_telegram import inbound
from gateway_telegram.chats import GENERAL, Place
from gateway_telegram.client import Bot, Contested, WrongToken, translated

log = logging.getLogger(__name__)

WEBHOOK = "A webhook is set for this bot, so Telegram sends its messages elsewhere."
WEBHOOK_FIX = "Remove it by opening https://api.telegram.org/bot<token>/deleteWebhook."
_RIVAL = "Another program is polling with this bot token. Stop it, or give each its own bot."

_POLL_SECONDS = 30
_CONTESTED_PAUSE = 5.0
_SIDE_CALL_SECONDS = 10


class Poller:
    def __init__(self, bot: Bot, inlet: Inlet) -> None:
        self._bot = bot
        self._inlet = inlet
        self._tasks = asyncio.TaskGroup()
        self._forums: set[str] = set()
        self._menu: Mapping[str, str] | None = None

    async def run(self) -> None:
        try:
            async with self._tasks:
                await self._poll_forever()
        except ExceptionGroup as group:
            raise group.exceptions[0] from None

    async def _poll_forever(self) -> None:
        me: User | None = None
        offset: int | None = None
        failing_since: float | None = None
        while True:
            try:
                with translated():
                    if me is None:
                        me = await self._bot.get_me(read_timeout=_SIDE_CALL_SECONDS)
                        self._inlet.heard()
                    if failing_since is None:
                        self._refresh_menu()
                    # After an outage a poll that returns at once shows that we are back.
                    updates = await self._bot.poll(offset, 0 if failing_since else _POLL_SECONDS)
            except WrongToken as error:
                self._inlet.trouble(str(error))
                raise
            except Contested as error:
                hooked = "webhook" in str(error).lower()
                self._inlet.trouble(f"{WEBHOOK} {WEBHOOK_FIX}" if hooked else _RIVAL)
                await asyncio.sleep(_CONTESTED_PAUSE)
            except ChannelError as error:
                self._inlet.trouble(str(error))
                failing_since = failing_since or time.monotonic()
                await asyncio.sleep(_pause(error, time.monotonic() - failing_since))
            else:
                failing_since = None
                self._inlet.heard()
                await self._store(updates, me)
                # An old offset is not kept: after a quiet week Telegram numbers updates afresh.
                offset = updates[-1]["update_id"] + 1 if updates else None

    async def _store(self, updates: list[dict[str, Any]], me: User) -> None:
        """Hand over a batch in order, with each run of messages as one write."""
        messages: list[Incoming] = []
        presses: list[asyncio.Task[None]] = []

        async def flush() -> None:
            if messages:
                await self._inlet.receive(*messages)
                messages.clear()

        for raw in updates:
            try:
                update = inbound.parse(raw)
                message = self._incoming(update, me)
            except Exception:
                log.exception("Skipped update %s, which cannot be read", raw["update_id"])
                continue
            if message:
                await self._adopt_into_general(message.chat)
                messages.append(message)
            elif update.message and (move := inbound.migration(update.message)):
                await flush()
                await self._inlet.moved(*move)
            elif update.callback_query:
                await flush()
                presses.append(self._tasks.create_task(self._press(update.callback_query)))
                await asyncio.sleep(0)  # Lets it reach the gateway ahead of what follows it.
        await flush()
        await asyncio.gather(*presses)

    async def _adopt_into_general(self, chat: str) -> None:
        """When a group becomes a forum, its conversation carries on in the General topic."""
        place = Place.parse(chat)
        if place.topic == GENERAL and chat not in self._forums:
            await self._inlet.moved(str(place.chat_id), chat)
            self._forums.add(chat)

    def _incoming(self, update: Update, me: User) -> Incoming | None:
        message, edited = update.message or update.edited_message, update.message is None
        return inbound.incoming(message, me, self._inlet.commands, edited) if message else None

    async def _press(self, query: CallbackQuery) -> None:
        press = inbound.press(query)
        toast = await self._inlet.press(press) if press else "That button has expired."
        self._tasks.create_task(self._answer(query.id, toast))

    async def _answer(self, query_id: str, toast: str) -> None:
        try:
            with translated():
                await self._bot.answer_callback_query(
                    query_id, shorten(toast, 200) or None, read_timeout=_SIDE_CALL_SECONDS
                )
        except ChannelError as error:
            log.info("A button press went unanswered: %s", error)

    def _refresh_menu(self) -> None:
        if self._inlet.commands != self._menu:
            self._menu = dict(self._inlet.commands)
            self._tasks.create_task(self._set_menu(self._menu))

    async def _set_menu(self, commands: Mapping[str, str]) -> None:
        menu = [
            (name, shorten(about.strip() or name, 256))
            for name, about in commands.items()
            if re.fullmatch(r"[a-z0-9_]{1,32}", name)
        ]
        try:
            with translated():
                await self._bot.set_my_commands(menu[:100], read_timeout=_SIDE_CALL_SECONDS)
        except ChannelError as error:
            log.warning("The command menu was not updated: %s", error)
            if not isinstance(error, Refused):
                self._menu = None  # Try again with the next poll.


def _pause(error: ChannelError, failing_for: float) -> float:
    """A tenth of the outage so far, so that a short one is over as soon as it ends."""
    return error.seconds if isinstance(error, RetryLater) else min(0.25 + failing_for / 10, 15)
