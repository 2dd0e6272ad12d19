"""Several connections to hosts on one stream, and the heartbeat that tells when it is lost."""

import asyncio
import itertools
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from gateway.host import wire
from gateway.links.stream import Stream

_HEARTBEAT_EVERY = 1.0
#: Silence is counted in heartbeats and not by the clock, so that a stall at this end is none.
_MAX_MISSED = 8
#: Only a whole frame is a sign of life, so on a slow link none may take long.
PIECE = 64 << 10
#: A tunnel to this carries nothing: the bridge ends the host, and then closes it.
STOP = "stop"


class Tunnel:
    """One connection's bytes. When either end closes it, the other reads its end."""

    def __init__(self, number: int, multiplexer: "Multiplexer") -> None:
        self.number, self._multiplexer = number, multiplexer
        self.reader = asyncio.StreamReader(wire.MAX_FRAME)
        self.error = ""  #: Why the other end has closed it, if it said.

    def write(self, data: bytes) -> None:
        for start in range(0, len(data), PIECE):
            self._multiplexer.send({"data": self.number}, data[start : start + PIECE])

    async def drain(self) -> None:
        await self._multiplexer.stream.drain()

    def close(self, error: str = "") -> None:
        if self._multiplexer.end(self.number):
            self._multiplexer.send({"close": self.number, "error": error})


class Multiplexer:
    """Only the gateway's end opens tunnels, and only the bridge's is given `accept`."""

    def __init__(self, stream: Stream, accept: Callable[[Tunnel, str], None] | None = None) -> None:
        self.stream, self._accept = stream, accept
        self.is_open = True
        self._tunnels: dict[int, Tunnel] = {}
        self._numbers = itertools.count(1)
        self._missed = 0

    def open(self, to: str) -> Tunnel:
        """A tunnel to the socket of that name in the machine's state directory."""
        tunnel = self._add(next(self._numbers))
        self.send({"open": tunnel.number, "to": to})
        if not self.is_open:
            self.end(tunnel.number)
        return tunnel

    async def run(self) -> str:
        """Carry the tunnels until the stream is lost, and return how it was."""
        receiving = asyncio.create_task(self._receive())
        try:
            while self._missed < _MAX_MISSED:
                self.send({})
                if (await asyncio.wait([receiving], timeout=_HEARTBEAT_EVERY))[0]:
                    return "the link was closed"
                self._missed += 1
            return "the link has fallen silent"
        finally:
            receiving.cancel()
            self.is_open = False
            for number in list(self._tunnels):
                self.end(number)

    def send(self, header: dict[str, Any], body: bytes = b"") -> None:
        if self.is_open:
            self.stream.write(wire.encode(header, body))

    def end(self, number: int) -> bool:
        """Whether that tunnel was open."""
        if tunnel := self._tunnels.pop(number, None):
            tunnel.reader.feed_eof()
        return tunnel is not None

    def _add(self, number: int) -> Tunnel:
        self._tunnels[number] = Tunnel(number, self)
        return self._tunnels[number]

    async def _receive(self) -> None:
        with suppress(EOFError, OSError, wire.Malformed, wire.TooLarge):
            while True:
                header, body = await wire.read_frame(self.stream.reader)
                self._missed = 0
                match header:
                    case {"data": int(number)} if number in self._tunnels:
                        self._tunnels[number].reader.feed_data(body)
                    case {"close": int(number), "error": str(error)} if number in self._tunnels:
                        self._tunnels[number].error = error
                        self.end(number)
                    case {"open": int(number), "to": str(to)} if self._accept:
                        self._accept(self._add(number), to)
