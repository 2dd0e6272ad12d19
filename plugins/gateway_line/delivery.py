"""Getting a message to LINE once: as a free reply if there is a token, and else as a push."""

import time
import uuid
from contextlib import suppress

from gateway.api import (
    ChannelError,
    Inlet,
    OutcomeUnknown,
    Outgoing,
    RecentValues,
    StoreError,
)
from gateway_line import outbound
from gateway_line.client import Client, Json, QuotaUsedUp, ReplyTokenSpent
from gateway_line.quota import Quota
from gateway_line.reply_tokens import ReplyToken, ReplyTokens

_RETRY_KEY_LIFETIME = 24 * 3600
_REPLIES_KEPT = 100


class Delivery:
    """A push is safe to repeat, under its retry key. A reply has no such key, so its token is
    stored first: a later attempt uses the same one, and if that is spent, says that it may repeat.
    """

    def __init__(self, client: Client, inlet: Inlet, tokens: ReplyTokens, quota: Quota) -> None:
        self._client, self._tokens, self._quota = client, tokens, quota
        self._replies = RecentValues(inlet, "replies", _REPLIES_KEPT)  # Tokens, by retry key.

    async def send(
        self, chat: str, message: Outgoing, objects: list[Json], quote_token: str | None
    ) -> list[str]:
        """The ids of the objects. There are none if an optional message was left out."""
        key = str(uuid.uuid5(uuid.NAMESPACE_URL, f"{chat} {message.key}"))
        body = {"messages": objects, "notificationDisabled": message.silent}
        if message.unsure_since is not None:
            return await self._send_again(chat, message, key, body, message.unsure_since)
        ids = await self._reply(chat, key, _quoting(body, quote_token))
        return ids if ids or message.optional else await self._push(chat, key, body)

    async def tell(self, chat: str, words: str) -> None:
        """Say something of the channel's own, if that is free."""
        if token := self._tokens.take(chat):
            with suppress(ChannelError):
                await self._reply_with(token.value, {"messages": [outbound.text(words)]})

    async def _send_again(
        self, chat: str, message: Outgoing, key: str, body: Json, since: float
    ) -> list[str]:
        marked = body | {"messages": outbound.marked(body["messages"])}
        try:
            token = (await self._replies.all()).get(key)
        except StoreError as error:
            raise ChannelError(str(error)) from None
        if token:
            with suppress(ReplyTokenSpent):
                return await self._reply_with(token, body)
        if message.optional:
            return []
        may_repeat = token or time.time() - since > _RETRY_KEY_LIFETIME
        try:
            return await self._push(chat, key, marked if may_repeat else body)
        except QuotaUsedUp:
            if ids := await self._reply(chat, f"{key} again", marked):
                return ids
            raise

    async def _reply(self, chat: str, key: str, body: Json) -> list[str]:
        """With a new token. No ids mean that none worked, and that nothing was sent."""
        while token := self._tokens.take(chat):
            await self._note_reply(key, token)
            try:
                return await self._reply_with(token.value, body)
            except OutcomeUnknown:
                raise
            except ChannelError as error:
                await self._note_reply(key, None)
                if not isinstance(error, ReplyTokenSpent):
                    self._tokens.add(token)
                    raise
        return []

    async def _note_reply(self, key: str, token: ReplyToken | None) -> None:
        with suppress(StoreError):  # The warning of a failing store has to go out.
            await self._replies.put({key: token.value if token else None})

    async def _reply_with(self, token: str, body: Json) -> list[str]:
        if self._quota.is_used_up:
            body = body | {"messages": outbound.with_fetch_button(body["messages"])}
        return _ids(await self._client.post("message", "reply", body=body | {"replyToken": token}))

    async def _push(self, chat: str, key: str, body: Json) -> list[str]:
        try:
            sent = await self._client.post(
                "message", "push", body=body | {"to": chat}, retry_key=key
            )
        except QuotaUsedUp:
            self._quota.note_push(accepted=False)
            raise
        self._quota.note_push(accepted=True)
        return _ids(sent)


def _quoting(body: Json, quote_token: str | None) -> Json:
    """Only for a reply: a restart forgets the token, and a push must be the same each time."""
    first, *rest = body["messages"]
    if quote_token and first["type"] == "text":
        return body | {"messages": [first | {"quoteToken": quote_token}, *rest]}
    return body


def _ids(sent: Json) -> list[str]:
    return [str(each["id"]) for each in sent.get("sentMessages", ())] or [uuid.uuid4().hex]
