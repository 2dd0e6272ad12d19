"""The host's ends of a child's pipes, driven by the event loop."""

import asyncio
import os
from collections.abc import Callable
from typing import IO

_CHUNK = 64 << 10
_LARGEST_PIPE = 1 << 20


class Source:
    """Hands whatever arrives on a descriptor to `sink`."""

    def __init__(self, pipe: IO[bytes], sink: Callable[[bytes], None]) -> None:
        self._loop = asyncio.get_running_loop()
        self._pipe = pipe
        self._sink = sink
        os.set_blocking(pipe.fileno(), False)
        self.set_flowing(True)

    def set_flowing(self, flowing: bool) -> None:
        """While not flowing, the pipe fills up and then blocks its writer."""
        if self._pipe.closed:
            return
        if flowing:
            self._loop.add_reader(self._pipe, self._pump)
        else:
            self._loop.remove_reader(self._pipe)

    def finish(self) -> None:
        """Take what is left and close. A process that left the tree may withhold the EOF."""
        taken = 0
        while taken < _LARGEST_PIPE and not self._pipe.closed and (size := self._pump()):
            taken += size
        self._close()

    def _pump(self) -> int:
        try:
            data = os.read(self._pipe.fileno(), _CHUNK)
        except BlockingIOError:
            return 0
        if data:
            self._sink(data)
        else:
            self._close()
        return len(data)

    def _close(self) -> None:
        self.set_flowing(False)
        self._pipe.close()


class Feed:
    """Writes to a descriptor as fast as the other end reads. Discards once that end is closed."""

    def __init__(self, pipe: IO[bytes]) -> None:
        self._loop = asyncio.get_running_loop()
        self._pipe = pipe
        self._backlog = bytearray()
        self._ending = False
        os.set_blocking(pipe.fileno(), False)

    @property
    def backlog(self) -> int:
        return len(self._backlog)

    def write(self, data: bytes, *, last: bool = False) -> None:
        """Queue data. After the `last`, the other end reads an EOF."""
        if not self._pipe.closed:
            self._backlog += data
            self._ending = last
            self._flush()

    def close(self) -> None:
        if not self._pipe.closed:
            self._loop.remove_writer(self._pipe.fileno())
            self._pipe.close()
            self._backlog.clear()

    def _flush(self) -> None:
        descriptor = self._pipe.fileno()
        try:
            written = os.write(descriptor, self._backlog)
        except BlockingIOError:
            written = 0
        except BrokenPipeError:
            self.close()
            return
        del self._backlog[:written]
        if self._backlog:
            self._loop.add_writer(descriptor, self._flush)
        elif self._ending:
            self.close()
        else:
            self._loop.remove_writer(descriptor)


class Tail:
    """The last `limit` bytes of a stream."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._data = bytearray()

    def __bytes__(self) -> bytes:
        return bytes(self._data)

    def append(self, data: bytes) -> None:
        self._data += data
        del self._data[: -self._limit]
