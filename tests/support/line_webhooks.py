"""LINE's side of the webhook: signed POSTs, one at a time, to an address on loopback."""

from __future__ import annotations

import asyncio
import base64
import contextlib
import hmac
import ipaddress
import json
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import aiohttp
from yarl import URL

from gateway.testing import eventually

from .chat_model import Json
from .chat_server import ChatServer
from .line_schema import sdk


@dataclass(frozen=True)
class Delivery:
    """One attempt. `status` is 0 when there was no answer, and `reason` is LINE's word for it."""

    events: list[Json]
    status: int
    reason: str
    seconds: float

    @property
    def ok(self) -> bool:
        return self.reason == "OK"


class LineWebhooks(ChatServer):
    """The part of `LineAPI` that calls the bot."""

    bot_id = "U" + "b0" * 16
    secret = "5ec2e7" + "0123456789abc" * 2

    def __init__(self) -> None:
        super().__init__()
        self.webhook_active = True  # The console's "Use webhook". Events are lost while it is off.
        self.webhook_timeout = 2.0
        self.redelivery = False
        self.redelivery_interval = 0.05
        self.deliveries: list[Delivery] = []
        self._webhook_url = ""
        self._outbox: deque[list[Json]] = deque()  # Each list is one POST.
        self._queued = asyncio.Event()
        self._held: list[Json] | None = None

    async def __aenter__(self):
        sdk("webhooks")  # Now, so that the import does not count against a delivery's time.
        sdk("messaging")
        await super().__aenter__()
        # A kept connection would fail the first delivery after the bot restarts.
        self._http = aiohttp.ClientSession(connector=aiohttp.TCPConnector(force_close=True))
        self._sender = asyncio.create_task(self._deliver_all())
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        self._sender.cancel()
        await super().__aexit__(*exc_info)
        await self._http.close()
        with contextlib.suppress(asyncio.CancelledError):
            await self._sender

    @property
    def webhook_url(self) -> str:
        return self._webhook_url

    @webhook_url.setter
    def webhook_url(self, address: str) -> None:
        if address and not _is_loopback(URL(address).host or ""):
            raise ValueError(f"{address} is not on loopback")
        self._webhook_url = address
        self.changed.set()

    def disconnect(self) -> None:
        """LINE keeps no connection to the bot."""

    @contextlib.contextmanager
    def together(self) -> Iterator[None]:
        """Put the events of this block into one POST."""
        self._held = events = []
        try:
            yield
        finally:
            self._held = None
        self._enqueue(*events)

    async def wait_until_delivered(self) -> None:
        """Wait until every event so far has been delivered or lost."""
        await eventually(lambda: not self._outbox, "the webhooks", changed=self.changed)

    def _on_posting(self, event: Json) -> None:
        """An attempt to deliver `event` begins."""

    def _on_received(self, event: Json) -> None:
        """The bot has answered 200 to `event`."""

    def _enqueue(self, *events: Json) -> None:
        if self._held is not None:
            self._held += events
        elif self.webhook_active:
            self._outbox.append(list(events))
            self._queued.set()

    async def _deliver_all(self) -> None:
        while await self._queued.wait():
            events = self._outbox[0]
            if not (await self._post(events)).ok and self.redelivery:
                self._outbox[0] = [redelivered(event) for event in events]
                await asyncio.sleep(self.redelivery_interval)
                continue
            self._outbox.popleft()
            if not self._outbox:
                self._queued.clear()
            self.changed.set()

    async def _post(self, events: list[Json]) -> Delivery:
        for event in events:
            self._on_posting(event)
        started = time.monotonic()
        try:
            async with asyncio.timeout(self.webhook_timeout):
                status = await self._request(events)
            reason = "OK" if 200 <= status < 300 else "ERROR_STATUS_CODE"
        except TimeoutError:
            status, reason = 0, "REQUEST_TIMEOUT"
        except (aiohttp.ClientError, OSError):
            status, reason = 0, "COULD_NOT_CONNECT"
        delivery = Delivery(events, status, reason, time.monotonic() - started)
        self.deliveries.append(delivery)
        if status == 200:
            for event in events:
                self._on_received(event)
        self.changed.set()
        return delivery

    async def _request(self, events: list[Json]) -> int:
        if not self.webhook_url:
            raise ConnectionError("webhook_url is not set")
        # Not the default spelling, so a bot that signs the JSON it parsed gets another signature.
        payload = {"destination": self.bot_id, "events": events}
        body = json.dumps(payload, ensure_ascii=False, separators=(",", ":")).encode()
        signature = base64.b64encode(hmac.digest(self.secret.encode(), body, "sha256"))
        headers = {
            "Content-Type": "application/json; charset=utf-8",
            "x-line-signature": signature.decode(),
        }
        async with self._http.post(
            self.webhook_url, data=body, headers=headers, allow_redirects=False
        ) as response:
            return response.status


def redelivered(event: Json) -> Json:
    return event | {"deliveryContext": {"isRedelivery": True}}


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
