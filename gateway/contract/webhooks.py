"""A channel whose platform calls the gateway."""

import asyncio
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from gateway.contract.channel import Channel, Inlet


@dataclass(frozen=True, slots=True)
class Webhook:
    """One `POST /<the channel's name>` on the `[webhooks]` port."""

    body: bytes  #: As it came, and 1 MiB at most.
    headers: Mapping[str, str]  #: A name is found in any case.


class WebhookPort(Protocol):
    """The `[webhooks]` port, as one channel sees it."""

    @property
    def url(self) -> str | None:
        """The address that the platform is to call, or None if no `public_url` is configured."""

    @property
    def link_lifetime(self) -> float:
        """For how many seconds an address from `publish` works."""

    async def publish(self, file: Path, key: str) -> str:
        """Serve a copy of a file, and return its unguessable address. That is the same for a key.

        Raises `Refused` if there is no public address or no room.
        """


class WebhookChannel(Channel):
    """Its `ChannelType` sets `webhooks`. After one `Inlet.heard`, it is healthy until trouble."""

    port: WebhookPort  #: The gateway sets this before it calls any method.
    inlet: Inlet  #: And this, unless it only calls `check`.

    @abstractmethod
    def verify(self, webhook: Webhook) -> bool:
        """Whether the platform has signed it. Only then is it handled, so do not parse it here."""

    @abstractmethod
    async def handle(self, webhook: Webhook) -> None:
        """Pass its messages to `inlet`. The platform gets its 200 once this has returned.

        Raise `ValueError` for a 400. After a `StoreError` the gateway calls this again.
        """

    async def run(self, inlet: Inlet) -> None:
        """Called once the port is open. Override it to look after a token or a quota."""
        inlet.heard()
        await asyncio.Future()
