"""The way to a host on another machine."""

import os
from collections.abc import Mapping
from typing import Any, Protocol

from gateway.hosts.connection import Connection
from gateway.hosts.requests import Client


class Dialer(Protocol):
    """What makes connections to the hosts of one machine."""

    @property
    def python(self) -> str:
        """The interpreter there in which the gateway is installed."""

    async def dial(self, socket: str, hello: Mapping[str, Any]) -> Connection:
        """`socket` is its name in that machine's state directory. Raises `HostUnavailable`."""


class RemoteClient(Client):
    """The machine starts its host whenever this connects.

    With a `lease` it is the controller, and agents work on for so many seconds without it.
    """

    def __init__(self, dialer: Dialer, *, lease: float | None = None) -> None:
        super().__init__()
        self.dialer, self.lease = dialer, lease

    @property
    def python(self) -> str:
        return self.dialer.python

    async def connect(self) -> None:
        """From then on, the machine's environment and interpreter are known."""
        await self._connected()

    async def _reconnect(self) -> Connection:
        # Each takes a new generation, so that no request is heeded that a lost link still held.
        hello = {"controller": os.getpid(), "lease": self.lease} if self.lease else {}
        self._connection = await self.dialer.dial("host", hello)
        return self._connection
