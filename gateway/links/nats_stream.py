"""A stream as numbered messages. The broker may drop one, and then the stream is lost."""

import asyncio
import struct
from collections.abc import Awaitable, Callable

#: A message's number, how many bytes its sender has taken in, and whether it is the last.
_HEADER = struct.Struct("!QQ?")
_PIECE = 128 << 10
#: The most that is on its way. A broker does not slow a sender down: it drops the slow receiver.
_WINDOW = 8 * _PIECE


def is_first(message: bytes) -> bool:
    return len(message) >= _HEADER.size and _HEADER.unpack_from(message)[0] == 0


class NatsStream:
    """Its owner runs `send_all`, and gives `receive` each message that comes for it."""

    def __init__(self, publish: Callable[[bytes], Awaitable[None]]) -> None:
        self._publish = publish
        self._is_open = True
        self._unsent = bytearray()
        self._has_news, self._has_room, self._ended = (asyncio.Event() for _ in range(3))
        self._messages_sent = self._messages_received = 0
        self._sent = self._taken_there = 0  # In bytes, as are the next two.
        self._received = self._taken_here = 0
        self._pause = _Pause(self._has_news.set)
        self.reader = asyncio.StreamReader(_WINDOW)
        self.reader.set_transport(self._pause)

    def write(self, data: bytes) -> None:
        if self._is_open:
            self._unsent += data
            self._has_news.set()

    async def drain(self) -> None:
        while self._is_open and len(self._unsent) > _PIECE:
            self._has_room.clear()
            await self._has_room.wait()
        if not self._is_open:
            raise ConnectionResetError("the link is closed")

    async def close(self) -> None:
        self.end()
        await self._ended.wait()

    def end(self) -> None:
        self._is_open = False
        self.reader.feed_eof()
        self._has_news.set()
        self._has_room.set()

    def receive(self, message: bytes) -> None:
        """An empty message is the broker's own, and says that nobody listens at the other end."""
        if not self._is_open or len(message) < _HEADER.size:
            return self.end()
        number, self._taken_there, is_last = _HEADER.unpack_from(message)
        self._received += len(message) - _HEADER.size
        if number != self._messages_received or self._received - self._taken_here > _WINDOW:
            return self.end()
        self._messages_received += 1
        self.reader.feed_data(message[_HEADER.size :])
        if self._unsent or self._owes_receipt:
            self._has_news.set()
        return self.end() if is_last else None

    async def send_all(self) -> None:
        """Until the stream ends. What was written in one pass of the event loop goes together."""
        try:
            while self._is_open:
                await self._has_news.wait()
                self._has_news.clear()
                while (piece := self._next_piece()) or self._owes_receipt:
                    await self._send(piece)
                self._has_room.set()
            await self._send(b"", is_last=True)
        except OSError:
            pass
        finally:
            self.end()
            self._ended.set()

    @property
    def _owes_receipt(self) -> bool:
        return not self._pause.is_on and self._received - self._taken_here >= _PIECE

    def _next_piece(self) -> bytes:
        size = max(0, min(_PIECE, _WINDOW - (self._sent - self._taken_there)))
        piece = bytes(self._unsent[:size])
        del self._unsent[:size]
        return piece

    async def _send(self, piece: bytes, *, is_last: bool = False) -> None:
        if not self._pause.is_on:
            self._taken_here = self._received
        header = _HEADER.pack(self._messages_sent, self._taken_here, is_last)
        self._messages_sent += 1
        self._sent += len(piece)
        await self._publish(header + piece)


class _Pause(asyncio.ReadTransport):
    """How a `StreamReader` says that it is full."""

    def __init__(self, resumed: Callable[[], None]) -> None:
        super().__init__()
        self.is_on, self._resumed = False, resumed

    def pause_reading(self) -> None:
        self.is_on = True

    def resume_reading(self) -> None:
        self.is_on = False
        self._resumed()
