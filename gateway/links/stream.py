"""What a link gives: bytes both ways, in order and with no gap, until it is lost."""

import asyncio
from typing import Protocol


class LinkError(ConnectionError):
    """A machine cannot be reached. The message is for the operator, and says why."""

    def __init__(self, why: str, *, retry_after: float = 0) -> None:
        super().__init__(why)
        self.retry_after = retry_after  #: The least pause before another attempt, in seconds.


class Stream(Protocol):
    """A loss may go unnoticed here: the `Multiplexer` above has the heartbeat."""

    reader: asyncio.StreamReader

    def write(self, data: bytes) -> None:
        """Queue bytes. On a stream that is lost or closed, it does nothing."""

    async def drain(self) -> None:
        """Wait until little is queued. It may raise `OSError` if the stream is lost."""

    async def close(self) -> None:
        """Quickly, even across a partition, and without raising."""


class PipeStream:
    """The reading and writing of a `Stream` on pipes. Each kind closes in its own way."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.reader, self._writer = reader, writer

    def write(self, data: bytes) -> None:
        if not self._writer.is_closing():
            self._writer.write(data)

    async def drain(self) -> None:
        await self._writer.drain()
