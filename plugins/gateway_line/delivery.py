"""Getting a message to LINE once: as a free reply if there is a token, and else as a push."""

import asyncio
import time
import uuid
from contextlib import suppress

from gateway.api import ChannelError, Inlet, OutcomeUnknown, Outgoing, StoreError
from gateway_line import outbound
from gateway_line.client import Client, Json, QuotaUsedUp, ReplyTokenSpent
from gateway_line.quota import Quota
from gateway_line.reply_log import UNKNOWN, ReplyLog
from gateway_line.reply_tokens import ReplyTokens

_RETRY_KEY_LIFETIME = 23 * 3600  # LINE's 24 hours, less a margin for the clocks.
_TELL_TIMEOUT = 5


class Delivery:
    """A push is safe to repeat, under its retry key. A reply has no such key, so its token is
    stored first: a later attempt uses the same one, and if that is spent, says that it may repeat.
    """

    def __init__(self, client: Client, inlet: Inlet, tokens: ReplyTokens, quota: Quota) -> None:
        self._client, self._tokens, self._quota = client, tokens, quota
        self._log = ReplyLog(inlet)

    async def send(
        self, chat: str, message: Outgoing, objects: list[Json], quote_token: str | None
    ) -> list[str]:
        """The ids of the objects. There are none if an optional message was left out."""
        key = _retry_key(f"{chat} {message.key}")
        body = {"messages": objects, "notificationDisabled": message.silent}
        if message.unsure_since is not None:
            return await self._send_again(chat, message, key, body, message.unsure_since)
        if _is_aside(message) and len(self._tokens.of(chat)) < 2:
            return []  # The last token is for an answer, which would else cost a push.
        with suppress(StoreError):  # A reply cannot be noted then, and a push needs no note.
            if ids := await self._reply(chat, _quoting(body, quote_token), key):
                return ids
        return [] if message.optional else await self._push(chat, key, body)

    async def tell(self, chat: str, *texts: str) -> None:
        """Say something of the channel's own, if that is free."""
        with suppress(ChannelError, TimeoutError):
            async with asyncio.timeout(_TELL_TIMEOUT):
                await self._reply(chat, {"messages": [outbound.text(each) for each in texts]})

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
            raise
        self._quota.note_push(chat, accepted=True)
        return _ids(sent)


def _retry_key(name: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_URL, name))


def _is_aside(message: Outgoing) -> bool:
    """Such as a receipt or a remark. A pairing code, or a notice about a message, answers it."""
    return message.optional and message.silent and not message.reply_to


def _quoting(body: Json, quote_token: str | None) -> Json:
    """Only for a reply: a restart forgets the token, and a push must be the same each time."""
    first, *rest = body["messages"]
    if quote_token and first["type"] == "text":
        return body | {"messages": [first | {"quoteToken": quote_token}, *rest]}
    return body


def _ids(sent: Json) -> list[str]:
    return [str(each["id"]) for each in sent.get("sentMessages", ())] or [uuid.uuid4().hex]
