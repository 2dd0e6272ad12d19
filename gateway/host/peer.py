"""The host's end of a client's connection."""

import asyncio
import logging
import os
from collections.abc import Callable
from typing import Any

from gateway.host import wire
from gateway.host.handover import Descriptor, SavedPeer, SavedRequest
from gateway.host.pipes import PipeReader, PipeWriter, reopen

MAX_UNREAD = 16 << 20

log = logging.getLogger(__name__)


class Peer:
    """A connected client. Unlike asyncio's streams, it can give up its buffers for an upgrade."""

    def __init__(self, descriptor: int, on_input: Callable[["Peer"], None]) -> None:
        self.descriptor = descriptor
        self.frames = wire.FrameBuffer()
        self.authenticated = False
        self.closed = False
        self.on_disconnect: list[Callable[[], None]] = []
        self._on_input = on_input
        self._output = PipeWriter(reopen(os.dup(descriptor), "wb"))
        self._input = PipeReader(reopen(descriptor, "rb"), self._take, on_end=self.close)

    @property
    def unsent(self) -> int:
        return self._output.backlog

    @property
    def congested(self) -> bool:
        """Whether so many replies are unread that no more should be sent than it has asked for."""
        return self.unsent >= MAX_UNREAD // 4

    @property
    def room(self) -> int:
        """How much bulk data a reply should carry now.

        A gateway that catches up on many agents at once must not be taken for one that is stuck.
        """
        return 8 << 10 if self.congested else 1 << 20

    def set_reading(self, reading: bool) -> None:
        self._input.set_flowing(reading)

    def send(self, header: dict[str, Any], body: bytes = b"") -> None:
        if self.closed:
            return
        self._output.write(wire.encode(header, body))
        if self.unsent >= MAX_UNREAD:
            log.warning("disconnecting a client that does not read its replies")
            self.close()

    def close(self) -> None:
        """Hang up, whatever is unsent."""
        if not self.closed:
            self.closed = True
            self._output.close()
            self._input.close()
            for callback in self.on_disconnect:
                asyncio.get_running_loop().call_soon(callback)

    def hand_over(self, requests: list[SavedRequest]) -> SavedPeer:
        return SavedPeer(
            descriptor=Descriptor(self.descriptor),
            authenticated=self.authenticated,
            unread=bytes(self.frames),
            unsent=self._output.hand_over().backlog,
            requests=requests,
        )

    def take_over(self, saved: SavedPeer) -> None:
        self.authenticated = saved.authenticated
        self.frames.append(saved.unread)
        self._output.write(saved.unsent)

    def _take(self, data: bytes) -> None:
        self.frames.append(data)
        self._on_input(self)
