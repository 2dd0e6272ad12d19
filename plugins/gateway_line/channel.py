"""One LINE bot, as the gateway drives it."""

import base64
import hmac
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from gateway.api import (
    Attachment,
    ChannelError,
    Finding,
    Inlet,
    Limits,
    Outgoing,
    Part,
    Rate,
    Webhook,
    WebhookChannel,
    task_group,
)
from gateway_line import checks, outbound
from gateway_line.client import Client
from gateway_line.delivery import Delivery
from gateway_line.quota import Quota
from gateway_line.quotes import Quotes
from gateway_line.receiver import Receiver
from gateway_line.reply_tokens import ReplyTokens
from gateway_line.settings import LineSettings

_TYPING_EVERY = 8
_LOADING_SECONDS = 10  # The indicator cannot be cleared, so it is kept short.
_LAST_CHANCE = _TYPING_EVERY + 7  # Seconds left of a token, at which the next round may be late.
_OUT_OF_PUSHES = (
    "⚠️ The agent is still at work, but this month's LINE messages are used up, so its answer "
    "cannot be pushed. Press the button below, or write, to get it once it is ready."
)


class LineChannel(WebhookChannel):
    limits = Limits(
        upload_bytes=50 * 2**20, download_bytes=50 * 2**20, typing_every=_TYPING_EVERY, toasts=False
    )

    def __init__(self, settings: LineSettings) -> None:
        self._secret = settings.secret.get_secret_value().encode()
        self._client = client = Client(settings)
        self._tokens, self._quota = ReplyTokens(), Quota(client)

    @cached_property
    def _quotes(self) -> Quotes:
        return Quotes(self.inlet)

    @cached_property
    def _delivery(self) -> Delivery:
        return Delivery(self._client, self.inlet, self._tokens, self._quota)

    @cached_property
    def _receiver(self) -> Receiver:
        return Receiver(self._client, self.inlet, self._tokens, self._quotes, self._delivery)

    async def run(self, inlet: Inlet) -> None:
        async with task_group() as tasks:
            tasks.create_task(self._delivery.send_notices_in_time())
            tasks.create_task(self._quota.watch(inlet))

    def verify(self, webhook: Webhook) -> bool:
        expected = base64.b64encode(hmac.digest(self._secret, webhook.body, "sha256"))
        given = webhook.headers.get("X-Line-Signature", "")
        return hmac.compare_digest(expected, given.encode(errors="replace"))

    async def handle(self, webhook: Webhook) -> None:
        await self._receiver.receive(webhook.body)

    def render(self, markdown: str) -> Sequence[Part]:
        return outbound.render(markdown)

    def rates(self, chat: str) -> Sequence[Rate]:
        """LINE takes 2,000 a second, but refuses an unnamed "large number" to one person."""
        return (Rate(f"chat:{chat}", 5, 1),)

    async def send(self, chat: str, message: Outgoing) -> str:
        objects = await outbound.objects(message, self.port)
        quote_token = self._quotes.token(message.reply_to)
        try:
            ids = await self._delivery.send(chat, message, objects, quote_token)
        except ChannelError:
            self._quota.look_again()  # No connection would show an outage or a revoked token.
            raise
        if not ids:
            return ""
        await self._quotes.sent(ids, message.part.text)
        return ids[-1]

    async def typing(self, chat: str) -> None:
        tokens = self._tokens.of(chat)
        if self._quota.is_used_up(chat) and tokens and tokens[-1].seconds_left < _LAST_CHANCE:
            for _ in tokens[1:]:  # Or each of them would bring the same notice.
                self._tokens.take(chat)
            await self._delivery.tell(chat, _OUT_OF_PUSHES)
        if chat.startswith("U"):  # A group has no indicator.
            body = {"chatId": chat, "loadingSeconds": _LOADING_SECONDS}
            await self._client.post("chat", "loading", "start", body=body)

    async def download(self, attachment: Attachment, target: Path) -> None:
        await self._client.download(attachment.ref, target, self.limits.download_bytes)

    async def direct_chat(self, user: str) -> str:
        return user

    async def check(self) -> Sequence[Finding]:
        return await checks.check(self._client, self._quota, self.port.url)

    async def close(self) -> None:
        await self._client.close()
