"""Getting a message to LINE once: as a free reply if there is a token, and else as a push."""

import asyncio
import time
import uuid
from contextlib import suppress

from gateway.api import ChannelError, Inlet, OutcomeUnknown, Outgoing, StoreError
from gateway_line import outbound
from gateway_line.client import Client, Json, QuotaUsedUp, ReplyTokenSpent
from gateway_line.notices import HeldNotices
from gateway_line.quota import Quota
from gateway_line.reply_log import UNKNOWN, ReplyLog
from gateway_line.reply_tokens import ReplyTokens

_RETRY_KEY_LIFETIME = 23 * 3600  # LINE's 24 hours, less a margin for the clocks.
_TELL_TIMEOUT = 5
_MAX_OBJECTS = 5
_MAX_OBJECTS_WITH_NOTICES = 3  # The mark of a repeat may need one too.
_LAST_SECONDS = 8
_LOOK_EVERY = 2
_HAD_TO_WAIT = (
    "That had to wait, as this month's LINE messages are used up. More may be waiting: "
    "press the button below."
)


class Delivery:
    """A push is safe to repeat, under its retry key. A reply has no such key, so its token is
    stored first: a later attempt uses the same one, and if that is spent, says that it may repeat.
    """

    def __init__(self, client: Client, inlet: Inlet, tokens: ReplyTokens, quota: Quota) -> None:
        self._client, self._tokens, self._quota = client, tokens, quota
        self._log, self._notices = ReplyLog(inlet), HeldNotices(inlet)
        self._noticed = asyncio.Event()
        self._held_up: dict[str, str] = {}  # By chat: the message that the quota has refused.

    async def send(
        self, chat: str, message: Outgoing, objects: list[Json], quote_token: str | None
    ) -> list[str]:
        """The ids of the objects. There are none if the message was held or left out."""
        key = _retry_key(f"{chat} {message.key}")
        with suppress(StoreError):
            if await self._spares_a_push(chat, message):
                return []
            objects = await self._with_notices(chat, message, key, objects)
        body = {"messages": objects, "notificationDisabled": message.silent}
        if message.unsure_since is not None:
            return await self._send_again(chat, message, key, body, message.unsure_since)
        reply = _quoting(body, quote_token)
        if self._held_up.get(chat) == key and len(objects) < _MAX_OBJECTS:
            reply = reply | {"messages": [*reply["messages"], outbound.text(_HAD_TO_WAIT)]}
        with suppress(StoreError):  # A reply cannot be noted then, and a push needs no note.
            if ids := await self._reply(chat, reply, key):
                return ids
        return [] if message.optional else await self._push(chat, key, body)

    async def tell(self, chat: str, *texts: str) -> bool:
        """Say something of the channel's own, if that is free. Whether it was said."""
        with suppress(ChannelError, TimeoutError):
            async with asyncio.timeout(_TELL_TIMEOUT):
                objects = [outbound.text(each) for each in texts]
                return bool(await self._reply(chat, {"messages": objects}))
        return False

    async def send_notices_in_time(self) -> None:
        """Until cancelled: those that no message has taken along use a token's last seconds."""
        while True:
            await self._noticed.wait()
            self._noticed.clear()
            while chats := [chat for chat in await self._notices.chats() if self._tokens.of(chat)]:
                for chat in chats:
                    if all(token.seconds_left < _LAST_SECONDS for token in self._tokens.of(chat)):
                        held = await self._notices.take(chat, uuid.uuid4().hex)
                        if held and not await self.tell(chat, held):
                            await self._notices.hold(chat, held)
                await asyncio.sleep(_LOOK_EVERY)

    async def _spares_a_push(self, chat: str, message: Outgoing) -> bool:
        """By holding a notice, or leaving out a receipt: the last token is for the answer."""
        has_spare = len(self._tokens.of(chat)) > 1
        if has_spare or not message.silent or message.unsure_since is not None:
            return False
        if message.optional:
            return not message.reply_to  # That one answers the message that brought the token.
        if message.file or any(message.buttons):
            return False
        is_held = await self._notices.hold(chat, message.part.text)
        self._noticed.set()
        return is_held

    async def _with_notices(
        self, chat: str, message: Outgoing, key: str, objects: list[Json]
    ) -> list[Json]:
        if message.optional or len(objects) > _MAX_OBJECTS_WITH_NOTICES:
            return objects
        held = await self._notices.take(chat, key, again=message.unsure_since is not None)
        return [outbound.text(held), *objects] if held else objects

    async def _send_again(
        self, chat: str, message: Outgoing, key: str, body: Json, since: float
    ) -> list[str]:
        try:
            token = await self._log.token(key, since)
        except StoreError as error:
            raise ChannelError(str(error)) from None
        if token and token != UNKNOWN:
            with suppress(ReplyTokenSpent):
                return await self._reply_with(chat, token, body)
        if message.optional:
            return []
        marked = body | {"messages": outbound.marked(body["messages"])}
        try:
            if token or time.time() - since > _RETRY_KEY_LIFETIME:
                return await self._push(chat, _retry_key(f"{key} marked"), marked)
            return await self._push(chat, key, body)
        except QuotaUsedUp:
            if self._tokens.of(chat):
                await self._log.note(key, UNKNOWN)
                if ids := await self._reply(chat, marked):
                    return ids
            raise

    async def _reply(self, chat: str, body: Json, key: str | None = None) -> list[str]:
        """With a new token, noted under `key`. No ids mean that nothing was sent."""
        while token := self._tokens.take(chat):
            await self._note(key, token.value)
            try:
                return await self._reply_with(chat, token.value, body)
            except OutcomeUnknown:
                raise
            except ChannelError as error:
                await self._note(key, "")
                if not isinstance(error, ReplyTokenSpent):
                    self._tokens.add(token)
                    raise
        return []

    async def _note(self, key: str | None, token: str) -> None:
        if key:
            await self._log.note(key, token)

    async def _reply_with(self, chat: str, token: str, body: Json) -> list[str]:
        if self._quota.is_used_up(chat):
            body = body | {"messages": outbound.with_fetch_button(body["messages"])}
        return _ids(await self._client.post("message", "reply", body=body | {"replyToken": token}))

    async def _push(self, chat: str, key: str, body: Json) -> list[str]:
        try:
            sent = await self._client.post(
                "message", "push", body=body | {"to": chat}, retry_key=key
            )
        except QuotaUsedUp:
            self._quota.note_push(chat, accepted=False)
            self._held_up[chat] = key
            raise
        self._quota.note_push(chat, accepted=True)
        return _ids(sent)


def _retry_key(name: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_URL, name))


def _quoting(body: Json, quote_token: str | None) -> Json:
    """Only for a reply: a restart forgets the token, and a push must be the same each time."""
    first, *rest = body["messages"]
    if quote_token and first["type"] == "text":
        return body | {"messages": [first | {"quoteToken": quote_token}, *rest]}
    return body


def _ids(sent: Json) -> list[str]:
    return [str(each["id"]) for each in sent.get("sentMessages", ())] or [uuid.uuid4().hex]
