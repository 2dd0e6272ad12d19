"""Handing a webhook's events to the gateway."""

import json
import logging
from dataclasses import replace
from functools import partial

from gateway.api import Button, Incoming, Inlet, Names, Press, Sender
from gateway_line import inbound, outbound
from gateway_line.client import Client, Json
from gateway_line.delivery import Delivery
from gateway_line.quotes import Quotes
from gateway_line.reply_tokens import ReplyToken, ReplyTokens

log = logging.getLogger(__name__)

_ANONYMOUS = "⚠️ LINE did not say who pressed that. Send this as a message instead:"


class Receiver:
    def __init__(
        self, client: Client, inlet: Inlet, tokens: ReplyTokens, quotes: Quotes, delivery: Delivery
    ) -> None:
        self._client, self._inlet, self._tokens = client, inlet, tokens
        self._quotes, self._delivery = quotes, delivery
        self._names = Names()

    async def receive(self, body: bytes) -> None:
        match json.loads(body):
            case {"events": [*events]}:
                pass
            case _:
                raise ValueError("it holds no list of events")
        items: list[Incoming | Press] = []
        for event in events:
            try:
                items += await self._read(event)
            except (AttributeError, LookupError, TypeError):
                log.exception("Skipped an event of LINE, which cannot be read")
        for chat, texts in await self._store(items):
            await self._delivery.tell(chat, *texts)

    async def _store(self, items: list[Incoming | Press]) -> list[tuple[str, list[str]]]:
        """In order. Returns what to tell which chat, since no call to LINE may delay the store."""
        answers, messages = [], []
        for item in items:
            if isinstance(item, Incoming):
                messages.append(item)
                continue
            if messages:
                await self._inlet.receive(*messages)
                messages = []
            if not item.sender.id:  # In a message of its own, the command is easy to copy.
                answers.append((item.chat, [_ANONYMOUS, Button("", item.data).command]))
            elif words := await self._inlet.press(item):
                answers.append((item.chat, [words]))
        if messages:
            await self._inlet.receive(*messages)
        return answers

    async def _read(self, event: Json) -> list[Incoming | Press]:
        if event.get("mode") == "standby" or "source" not in event:  # Another module has the chat.
            return []
        chat = inbound.chat_of(event["source"])
        if token := event.get("replyToken"):
            self._tokens.add(ReplyToken(chat, token))
            self._inlet.reachable(chat)
        match event["type"]:
            case "message" | "messageEdited":
                return [await self._message(event)]
            case "postback" if event["postback"]["data"] != outbound.FETCH:
                return [inbound.press(event, await self._sender(event["source"]))]
            case "unsend":
                self._quotes.forget(event["unsend"]["messageId"])
        return []

    async def _message(self, event: Json) -> Incoming:
        message = inbound.incoming(event, await self._sender(event["source"]))
        self._quotes.received(message, event["message"].get("quoteToken"))
        if not (quoted := event["message"].get("quotedMessageId")):
            return message
        quote, is_own = await self._quotes.find(quoted)
        return replace(message, quote=quote, addressed=message.addressed or is_own)

    async def _sender(self, source: Json) -> Sender:
        if not (user := source.get("userId")):
            return Sender("", "someone")
        return Sender(user, await self._names.of(user, partial(self._name, source)))

    async def _name(self, source: Json) -> str:
        kind, user = source["type"], source["userId"]
        path = ("profile",) if kind == "user" else (kind, inbound.chat_of(source), "member")
        return str((await self._client.get(*path, user)).get("displayName", ""))
