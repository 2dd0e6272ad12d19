"""LINE's reply and push calls: reply tokens, retry keys and the month's quota."""

from __future__ import annotations

import asyncio
import re
import time

from .chat_model import Json, Message
from .chat_server import Refusal
from .line_files import LineFiles
from .line_rules import Reading, read
from .line_schema import invalid

MONTHLY_LIMIT = "You have reached your monthly limit."


class Routine(Refusal):
    """A refusal that a correct bot also gets, and that `rejected` therefore leaves out."""


class LineSending(LineFiles):
    """The part of `LineAPI` that takes the bot's messages."""

    def __init__(self) -> None:
        super().__init__()
        self.quota: int | None = None  # For the month. None is no limit.
        self.used = 0
        self.replies: list[Json] = []  # The bodies of the calls that were accepted.
        self.pushes: list[Json] = []
        self._accepted: dict[str, tuple[Json, Json]] = {}  # A body and its result, by retry key.
        # Fetching a file takes time, in which a repeat of the call must not be accepted too.
        self._one_at_a_time = asyncio.Lock()

    async def _reply(self, body: Json) -> Json:
        readings = _read_all(body)
        async with self._one_at_a_time:
            token = self._reply_tokens.get(body["replyToken"])
            if token is None:
                raise Refusal(400, "Invalid reply token")
            late = time.monotonic() - token.delivered_at >= self.reply_token_seconds
            if token.used or token.expired or late or token.chat_id in self._left:
                raise Routine(400, "Invalid reply token")
            self._check_references(token.chat_id, body, readings)
            token.used = True
            self.replies.append(body)
            return await self._send(token.chat_id, body, readings)

    async def _push(self, body: Json, retry_key: str | None = None) -> Json:
        uuid = r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
        if retry_key is not None and not re.fullmatch(uuid, retry_key):
            raise Refusal(400, "The value for the 'X-Line-Retry-Key' parameter is invalid")
        chat_id, readings = body["to"], _read_all(body)
        async with self._one_at_a_time:
            if retry_key in self._accepted:
                first, result = self._accepted[retry_key]
                refusal = Routine if body == first else Refusal
                raise refusal(409, "The retry key is already accepted", **result)
            if chat_id not in self.names and chat_id not in self.members:
                raise Refusal(400, "Failed to send messages")
            self._check_references(chat_id, body, readings)
            cost = len(self._recipients(chat_id))
            if self.quota is not None and self.used + cost > self.quota:
                raise Refusal(429, MONTHLY_LIMIT)
            self.used += cost
            self.pushes.append(body)
            result = await self._send(chat_id, body, readings)
            if retry_key:
                self._accepted[retry_key] = body, result
            return result

    def _recipients(self, chat_id: str) -> set[str]:
        return self.members.get(chat_id, self.friends & {chat_id})

    def _check_references(self, chat_id: str, body: Json, readings: list[Reading]) -> None:
        for index, (sent, reading) in enumerate(zip(body["messages"], readings, strict=True)):
            quoted_chat, _ = self._quote_tokens.get(sent.get("quoteToken"), (None, None))
            if "quoteToken" in sent and quoted_chat != chat_id:
                raise invalid(f"messages[{index}].quoteToken", "Invalid quote token")
            allowed = self.members[chat_id] | {"all"} if chat_id in self.members else set()
            if not allowed.issuperset(reading.mentions):
                raise invalid(f"messages[{index}].substitution", "Not a member of a group chat")

    async def _send(self, chat_id: str, body: Json, readings: list[Reading]) -> Json:
        results = []
        for sent, reading in zip(body["messages"], readings, strict=True):
            message = Message(
                id=str(next(self._ids)),
                chat_id=chat_id,
                sender_id=self.bot_id,
                from_bot=True,
                text="\n".join(reading.lines),
                buttons=(*reading.buttons, *reading.quick_replies),
                reply_to=self._quote_tokens.get(sent.get("quoteToken"), (None, None))[1],
                silent=body.get("notificationDisabled", False),
                pinged=frozenset(
                    "everyone" if user == "all" else f"user:{user}" for user in reading.mentions
                ),
                extra={
                    "object": sent,
                    "via": "push" if "to" in body else "reply",
                    "display_texts": reading.display_texts,
                    "quick_replies": len(reading.quick_replies),
                },
            )
            results.append({"id": message.id, **self._quote_token(message, sent["type"])})
            if not self._recipients(chat_id):
                continue  # LINE does not tell the bot that it is blocked.
            if sent["type"] == "image":
                message.attachments = await self._image(sent)
            else:
                message.attachments = await self._linked_files(message.text)
            self._typing.pop((chat_id, None), None)
            self._add(message)
        return {"sentMessages": results}


def _read_all(body: Json) -> list[Reading]:
    return [read(message, f"messages[{index}]") for index, message in enumerate(body["messages"])]
