"""Receiving: each envelope gets a task, which acknowledges it once it is stored."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from gateway.api import (
    ChannelError,
    Cursors,
    Incoming,
    Inlet,
    Press,
    RetryLater,
    StoreError,
    Unreachable,
    WrongToken,
    backoff,
    reconnect_backoff,
    retry_until_stored,
    task_group,
)
from gateway_slack import outbound
from gateway_slack.chats import SlackChat, position
from gateway_slack.client import MALFORMED, Client, Json
from gateway_slack.connection import Connection, connected
from gateway_slack.content import with_slash
from gateway_slack.inbound import Inbound
from gateway_slack.reader import Reader

log = logging.getLogger(__name__)

_MAX_IN_FLIGHT = 1000
_FINISHING_TIMEOUT = 3.0


async def receive(client: Client, inlet: Inlet) -> None:
    """Run until cancelled. What a connection leaves unstored, the next finds in history."""
    cursors = Cursors(inlet, position(time.time()))
    with suppress(StoreError):  # A first start notes its time, whether or not Slack answers.
        await cursors.load()
    inbound, pauses = None, reconnect_backoff()
    while True:
        began = time.monotonic()
        try:
            inbound = inbound or Inbound(client, inlet, (await client.call("auth.test"))["user_id"])
            async with connected(client) as connection:
                reader = Reader(client, inlet, inbound, cursors)
                await _Router(client, inlet, inbound, reader, connection).run()
            if not connection.was_asked_to_leave:
                inlet.trouble("the connection to Slack was lost")
            pause = 0.0
        except WrongToken:
            raise
        except ChannelError as error:
            inlet.trouble(str(error))
            pause = error.seconds if isinstance(error, RetryLater) else 0
        if time.monotonic() - began > 60:
            pauses = reconnect_backoff()
        await asyncio.sleep(pause or next(pauses))


class _Router:
    def __init__(
        self, client: Client, inlet: Inlet, inbound: Inbound, reader: Reader, connection: Connection
    ) -> None:
        self._client, self._inlet, self._inbound = client, inlet, inbound
        self._reader, self._connection = reader, connection

    async def run(self) -> None:
        tasks: set[asyncio.Task[None]] = set()
        async with task_group() as group:
            catching_up = group.create_task(self._reader.catch_up())
            async for envelope in self._connection.envelopes(self._inlet.heard):
                if len(tasks) >= _MAX_IN_FLIGHT:
                    await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                tasks.add(task := group.create_task(self._handle(envelope)))
                task.add_done_callback(tasks.discard)
            if tasks:  # History holds no presses and no commands.
                await asyncio.wait(tasks, timeout=_FINISHING_TIMEOUT)
            for task in (catching_up, *tasks):
                task.cancel()

    async def _handle(self, envelope: Json) -> None:
        acknowledge = partial(self._connection.acknowledge, envelope)
        pauses = backoff(0.5, 15)
        while True:
            try:
                return await retry_until_stored(partial(self._route, envelope, acknowledge))
            except MALFORMED:
                log.exception("Skipped an envelope of Slack, which cannot be read")
                return await acknowledge()
            except WrongToken:
                raise
            except (ChannelError, TimeoutError) as error:
                log.warning("A reply waits until its thread's first message is read: %r", error)
                pause = error.seconds if isinstance(error, RetryLater) else next(pauses)
                await asyncio.sleep(pause)

    async def _route(self, envelope: Json, acknowledge: Callable[..., Awaitable[None]]) -> None:
        match envelope["type"], envelope["payload"]:
            # A mention also comes as `app_mention`, which says less and is left out.
            case "events_api", {"event": {"type": "message"} as event}:
                await self._message(event)
                await acknowledge()
            case "interactive", {"type": "block_actions"} as payload:
                chat, words = await self._press(payload)
                await acknowledge()
                await self._whisper(chat, payload["user"]["id"], words)
            case "slash_commands", payload:
                refusal = await self._command(payload)
                await acknowledge({"text": refusal} if refusal else None)
            case _:
                await acknowledge()

    async def _message(self, event: Json) -> None:
        if event.get("subtype") != "message_changed":
            return await self._reader.message(event["channel"], event)
        new, old = event["message"], event.get("previous_message", {})
        # A link's preview or a reply in its thread also changes a message.
        if "edited" in new and new.get("text") != old.get("text"):
            await self._reader.message(event["channel"], new, event["ts"])
        return None

    async def _press(self, payload: Json) -> tuple[SlackChat, str]:
        where, (action, *_) = payload["container"], payload["actions"]
        thread_ts = where.get("thread_ts") or payload.get("message", {}).get("thread_ts")
        in_thread = thread_ts != where["message_ts"]
        chat = SlackChat(payload["channel"]["id"], thread_ts if in_thread else None)
        sender = await self._inbound.sender(payload["user"]["id"])
        press = Press(
            id=f"{sender.id}:{action['action_ts']}",
            chat=chat.id,
            sender=sender,
            data=action["value"],
            private=chat.is_direct,
        )
        return chat, await self._inlet.press(press)

    async def _whisper(self, chat: SlackChat, user: str, words: str) -> None:
        """Slack has no toasts, but a message can be for one person's eyes."""
        if words:
            to = {"channel": chat.channel, "thread_ts": chat.thread_ts, "user": user}
            with suppress(ChannelError):
                await self._client.call("chat.postEphemeral", **to, text=outbound.escaped(words))

    async def _command(self, payload: Json) -> str | None:
        """The text of the app's one slash command is the gateway's. Returns any refusal."""
        chat = SlackChat(payload["channel_id"])
        sender = await self._inbound.sender(payload["user_id"])
        if not (chat.is_direct or self._inlet.allows(sender)):
            return "You are not allowed to use this bot. Write to it directly to ask for that."
        if not await self._can_answer_in(chat):
            return "The bot is not in this conversation. Invite it, or write to it directly."
        text = with_slash(outbound.unescaped(payload["text"]).strip()).removeprefix("/")
        command = Incoming(
            id=payload["trigger_id"],
            chat=chat.id,
            sender=sender,
            text=f"/{text or 'help'}",
            sent_at=time.time(),
            private=chat.is_direct,
            addressed=True,
            quotable=False,
        )
        await self._inlet.receive(command)
        return None

    async def _can_answer_in(self, chat: SlackChat) -> bool:
        """In doubt it can, since the command must not be lost."""
        try:
            async with asyncio.timeout(1):
                found = await self._client.call("conversations.info", channel=chat.channel)
        except Unreachable:
            return False
        except (ChannelError, TimeoutError):
            return True
        return bool(found["channel"].get("is_member", True))
