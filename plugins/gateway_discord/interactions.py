"""Slash commands and button presses, which Discord wants acknowledged within three seconds."""

import asyncio
import logging
import time
from collections.abc import Awaitable
from contextlib import suppress
from functools import partial
from typing import Any

from gateway.api import ChannelError, StoreError, Unreachable, shorten, with_retries
from gateway_discord.outbound import NO_PINGS
from gateway_discord.rest import ApiRefusal, Json, RestClient

log = logging.getLogger(__name__)

COMMAND, BUTTON, AUTOCOMPLETE = 2, 3, 4

_REPLY, _DEFER_REPLY, _DEFER_UPDATE, _SUGGEST = 4, 5, 6, 8
_EPHEMERAL = 1 << 6
_SEND_MESSAGES, _SEND_MESSAGES_IN_THREADS = 1 << 11, 1 << 38
_CALLBACK = "/interactions/{webhook_id}/{webhook_token}/callback"
_FOLLOW_UP = "/webhooks/{webhook_id}/{webhook_token}"
_MESSAGE = _FOLLOW_UP + "/messages/{message_id}"
_ORIGINAL = _FOLLOW_UP + "/messages/@original"
_ANSWER_TIMEOUT = 5
_TOKEN_LIFETIME = 14.5 * 60
_COMMANDS_KEPT = 20
_TOKEN_SPENT = (10008, 10015, 50027)  # An unknown message or webhook, and an invalid token.
_TOAST_TIMEOUT = 1.5
_CALL_TIMEOUT = 10
_NOT_STORED = "The gateway could not take that in. Please try again."
_CANNOT_STORE = "Nothing can be saved just now. Unless this was to stop the agent, try again later."
_CANNOT_WRITE = (
    "The bot may not write in this channel, so for 15 minutes it answers through your command. "
    "To put that right, give it View Channel and Send Messages here."
)


class Responder:
    """Acknowledges one interaction. A failure here costs an acknowledgement, never the work."""

    def __init__(self, rest: RestClient, interaction: Json) -> None:
        self._rest = rest
        self._interaction = interaction
        self.expires_at = time.monotonic() + _TOKEN_LIFETIME
        self.sent: set[str] = set()  #: The ids of the messages that `send` has sent.
        self._answered = asyncio.Event()
        self._blocked = False  # The answer has to go through the command.
        self._ready = asyncio.Event()  # Until then, a follow-up would replace "thinking…".

    async def command(self, stored: Awaitable[None], *, expects_answer: bool) -> None:
        """Show "thinking…" until the command's answer has gone out as an ordinary message."""
        try:
            async with asyncio.TaskGroup() as tasks:
                deferred = tasks.create_task(self._respond(_DEFER_REPLY, {"flags": _EPHEMERAL}))
                try:
                    await stored
                except Exception as error:
                    notice = _report_failure(error)
                    if await deferred:
                        await self._follow_up("PATCH", _ORIGINAL, {"content": notice})
                else:
                    self._blocked |= expects_answer and not _may_write(self._interaction)
                    if await deferred:
                        waits = expects_answer and not self._blocked
                        await self._end_thinking(_ANSWER_TIMEOUT if waits else 0)
        finally:
            self._ready.set()

    async def _end_thinking(self, timeout: float) -> None:
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    await self._answered.wait()
        finally:  # Also when cancelled, as by the command /restart.
            if self._blocked:
                await self._follow_up("PATCH", _ORIGINAL, {"content": _CANNOT_WRITE})
            else:
                await self._follow_up("DELETE", _ORIGINAL, None)

    def answered(self) -> None:
        """An ordinary message has reached the command's chat."""
        self._answered.set()

    async def send(self, body: Json, file: tuple[str, bytes] | None) -> str:
        """Send a message through the command, which takes no permission in its channel."""
        self._blocked = True
        self._answered.set()
        await self._ready.wait()
        try:
            sent = await self._webhook("POST", _FOLLOW_UP, body, file)
        except ApiRefusal as error:
            if error.code not in _TOKEN_SPENT:
                raise
            self.expires_at = 0
            raise Unreachable("Discord: the bot may not write in this channel") from None
        self.sent.add(str(sent["id"]))
        return str(sent["id"])

    async def change(self, method: str, message_id: str, body: Json | None) -> None:
        """Edit or delete a message of `sent`."""
        await self._webhook(method, _MESSAGE, body, message_id=message_id)

    async def press(self, pressed: Awaitable[str]) -> None:
        async with asyncio.TaskGroup() as tasks:
            toast = tasks.create_task(_toast(pressed))
            await asyncio.wait([toast], timeout=_TOAST_TIMEOUT)
            if toast.done() and toast.result():
                await self._respond(_REPLY, _ephemeral(toast.result()))
            elif await self._respond(_DEFER_UPDATE) and await toast:
                await self._follow_up("POST", _FOLLOW_UP, _ephemeral(toast.result()))

    async def suggest(self, choices: list[Json]) -> None:
        await self._respond(_SUGGEST, {"choices": choices})

    async def _respond(self, kind: int, data: Json | None = None) -> bool:
        body = {"type": kind, "data": data} if data else {"type": kind}
        owner, token = self._interaction["id"], self._interaction["token"]
        try:
            async with asyncio.timeout(_CALL_TIMEOUT):
                await self._rest.call(
                    "POST", _CALLBACK, json=body, webhook_id=owner, webhook_token=token
                )
        except (ChannelError, TimeoutError) as error:
            log.info("An interaction went unacknowledged: %r", error)
            return False
        return True

    async def _follow_up(self, method: str, path: str, body: Json | None) -> None:
        try:
            await with_retries(partial(self._webhook, method, path, body))
        except (ChannelError, TimeoutError) as error:
            log.info("An interaction was left unfinished: %r", error)

    async def _webhook(
        self,
        method: str,
        path: str,
        body: Json | None,
        file: tuple[str, bytes] | None = None,
        message_id: str = "",
    ) -> Any:
        return await self._rest.call(
            method,
            path,
            json=body,
            file=file,
            webhook_id=self._interaction["application_id"],
            webhook_token=self._interaction["token"],
            message_id=message_id,
        )


class RecentCommands:
    """The slash commands through which their chats can still be answered."""

    def __init__(self) -> None:
        self._by_chat: dict[str, list[Responder]] = {}

    def add(self, chat: str, responder: Responder) -> None:
        self._by_chat = {other: live for other in self._by_chat if (live := self.of(other))}
        self._by_chat[chat] = [*self.of(chat), responder][-_COMMANDS_KEPT:]

    def of(self, chat: str) -> list[Responder]:
        """Oldest first."""
        return [r for r in self._by_chat.get(chat, ()) if r.expires_at > time.monotonic()]


def _may_write(interaction: Json) -> bool:
    """By the bot's permissions. A locked thread or a blocked DM shows only when a send fails."""
    granted = interaction.get("app_permissions")
    if "guild_id" not in interaction or granted is None:
        return True
    in_thread = "thread_metadata" in interaction["channel"]
    return bool(int(granted) & (_SEND_MESSAGES_IN_THREADS if in_thread else _SEND_MESSAGES))


async def _toast(pressed: Awaitable[str]) -> str:
    try:
        return await pressed
    except Exception as error:
        return _report_failure(error)


def _report_failure(error: Exception) -> str:
    """Log why an interaction was not stored, and return what to tell its sender."""
    if isinstance(error, StoreError):  # The gateway still heeds a request to stop.
        log.warning("An interaction was not stored: %s", error)
        return _CANNOT_STORE
    log.error("An interaction was not stored", exc_info=error)
    return _NOT_STORED


def _ephemeral(text: str) -> Json:
    return {"content": shorten(text, 1000), "flags": _EPHEMERAL, "allowed_mentions": NO_PINGS}
