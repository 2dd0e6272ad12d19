"""Receiving: the long poll, which confirms an update only once the gateway has stored it."""

import asyncio
import logging
from collections.abc import Iterator

from telegram import CallbackQuery, User

from gateway.api import (
    ChannelError,
    Incoming,
    Inlet,
    RetryLater,
    StoreError,
    WrongToken,
    reconnect_backoff,
    shorten,
    task_group,
)
from gateway_telegram import inbound
from gateway_telegram.chats import GENERAL_TOPIC, TelegramChat
from gateway_telegram.client import Bot, PollingConflict, RawUpdate, as_channel_errors
from gateway_telegram.menus import Menus

log = logging.getLogger(__name__)

WEBHOOK_SET = "A webhook is set for this bot, so Telegram sends its messages elsewhere."
WEBHOOK_FIX = "Remove it by opening https://api.telegram.org/bot<token>/deleteWebhook."
_OTHER_POLLER = "Another program is polling with this bot token. Stop it, or give each its own bot."

_POLL_TIMEOUT = 30
_CONFLICT_PAUSE = 5.0
_STORE_PAUSE = 2.0
_CALL_TIMEOUT = 10


class Poller:
    def __init__(self, bot: Bot, inlet: Inlet, menus: Menus) -> None:
        self._bot = bot
        self._inlet = inlet
        self._forums: set[str] = set()
        self._menus = menus

    async def run(self) -> None:
        async with task_group() as self._tasks:
            self._tasks.create_task(self._menus.run(self._inlet))
            await self._poll_forever()

    async def _poll_forever(self) -> None:
        me: User | None = None
        offset: int | None = None
        pauses: Iterator[float] | None = None  # Set for as long as an outage lasts.
        while True:
            try:
                with as_channel_errors():
                    if me is None:
                        me = await self._bot.get_me(read_timeout=_CALL_TIMEOUT)
                        self._inlet.heard()
                    if pauses is None:
                        self._menus.check()
                    # After an outage a poll that returns at once shows that we are back.
                    updates = await self._bot.poll(offset, 0 if pauses else _POLL_TIMEOUT)
            except WrongToken as error:
                self._inlet.trouble(str(error))
                raise
            except PollingConflict as error:
                by_webhook = "webhook" in str(error).lower()
                self._inlet.trouble(f"{WEBHOOK_SET} {WEBHOOK_FIX}" if by_webhook else _OTHER_POLLER)
                await asyncio.sleep(_CONFLICT_PAUSE)
            except ChannelError as error:
                self._inlet.trouble(str(error))
                pauses = pauses or reconnect_backoff()
                pause = error.seconds if isinstance(error, RetryLater) else next(pauses)
                await asyncio.sleep(pause)
            else:
                pauses = None
                try:
                    await self._store(updates, me)
                except StoreError as error:  # The next poll brings the same updates, and newer.
                    self._inlet.trouble(str(error))
                    await asyncio.sleep(_STORE_PAUSE)
                    continue
                self._inlet.heard()
                # An old offset is not kept: after a quiet week Telegram numbers updates afresh.
                offset = updates[-1]["update_id"] + 1 if updates else None

    async def _store(self, updates: list[RawUpdate], me: User) -> None:
        """Hand over a batch in order, with each run of messages as one write."""
        messages: list[Incoming] = []
        presses: list[asyncio.Task[StoreError | None]] = []
        failure: StoreError | None = None

        async def flush() -> None:
            if messages:
                await self._inlet.receive(*messages)
                messages.clear()

        for raw in updates:
            try:
                update, message = inbound.read(raw, me, self._inlet.commands)
            except Exception:
                log.exception("Skipped update %s, which cannot be read", raw["update_id"])
                continue
            try:
                if message:
                    messages.append(message)
                    await self._move_into_general_topic(message.chat)
                elif update.message and (move := inbound.migration(update.message)):
                    await flush()
                    await self._inlet.moved(*move)
                elif update.callback_query:
                    await flush()
            except StoreError as error:  # A /stop or a press of Stop may be yet to come.
                failure = error
            if update.callback_query:
                presses.append(self._tasks.create_task(self._press(update.callback_query)))
                await asyncio.sleep(0)  # The press reaches the gateway ahead of later updates.
        await flush()
        for unstored in filter(None, [failure, *await asyncio.gather(*presses)]):
            raise unstored

    async def _move_into_general_topic(self, chat: str) -> None:
        """When a group becomes a forum, its conversation carries on in the General topic."""
        group, topic = TelegramChat.parse(chat)
        if topic == GENERAL_TOPIC and chat not in self._forums:
            await self._inlet.moved(str(group), chat)
            self._forums.add(chat)

    async def _press(self, query: CallbackQuery) -> StoreError | None:
        """The error is returned, as one that is raised would end every task of the poller."""
        press = inbound.press(query)
        try:
            toast = await self._inlet.press(press) if press else "That button has expired."
        except StoreError as error:
            return error
        self._tasks.create_task(self._answer(query.id, toast))
        return None

    async def _answer(self, query_id: str, toast: str) -> None:
        try:
            with as_channel_errors():
                await self._bot.answer_callback_query(
                    query_id, shorten(toast, 200) or None, read_timeout=_CALL_TIMEOUT
                )
        except ChannelError as error:
            log.info("A button press went unanswered: %s", error)
