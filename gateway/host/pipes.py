"""The host's ends of a child's pipes, driven by the event loop."""

import asyncio
import errno
import io
import os
from collections.abc import Callable
from typing import IO, Literal, Self

from gateway.host.errors import HostError
from gateway.host.handover import Descriptor, SavedTail, SavedWriter

_CHUNK = 64 << 10
_MAX_PIPE = 1 << 20
_MAX_UNREAD = 1 << 20
_THROTTLE_PERIOD = 0.05
_BYTES_PER_PERIOD = 512 << 10
_READS_PER_PERIOD = 100


def reopen(descriptor: int | None, mode: Literal["rb", "wb"]) -> IO[bytes]:
    """Return a descriptor as a file. None stands for one that has been closed."""
    if descriptor is not None:
        return os.fdopen(descriptor, mode, buffering=0)
    with io.BytesIO() as closed:
        return closed


class PipeReader:
    """Hands whatever arrives on a descriptor to `sink`."""

    def __init__(
        self,
        pipe: IO[bytes],
        sink: Callable[[bytes], None],
        on_end: Callable[[], None] = lambda: None,
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._pipe = pipe
        self._sink, self._on_end = sink, on_end
        _set_nonblocking(pipe)
        self.set_flowing(True)

    def set_flowing(self, flowing: bool) -> None:
        """While not flowing, the pipe fills up and then blocks its writer."""
        if self._pipe.closed:
            return
        if flowing:
            self._loop.add_reader(self._pipe, self._read)
        else:
            self._loop.remove_reader(self._pipe)

    def finish(self) -> None:
        """Take what is left and close. A process that left the tree may withhold the EOF."""
        taken = 0
        while taken < _MAX_PIPE and not self._pipe.closed and (size := self._read()):
            taken += size
        self.close()

    def close(self) -> None:
        self.set_flowing(False)
        self._pipe.close()

    def hand_over(self) -> Descriptor | None:
        return _descriptor(self._pipe)

    def _read(self) -> int:
        try:
            data = os.read(self._pipe.fileno(), _CHUNK)
        except BlockingIOError:
            return 0
        except ConnectionError:
            data = b""
        except OSError as error:
            if error.errno != errno.EIO:  # How Linux says that a terminal has no process left.
                raise
            data = b""
        if data:
            self._sink(data)
        else:
            self.close()
            self._on_end()
        return len(data)


class ThrottledReader(PipeReader):
    """Reads only so much and so often, so that a flood holds up its writer and nobody else."""

    def __init__(self, pipe: IO[bytes], sink: Callable[[bytes], None]) -> None:
        self._flow_wanted = True
        self._throttled = False
        self._period_ends = 0.0
        self._bytes = self._reads = 0
        super().__init__(pipe, sink)

    def set_flowing(self, flowing: bool) -> None:
        self._flow_wanted = flowing
        super().set_flowing(flowing and not self._throttled)

    def _read(self) -> int:
        if (now := self._loop.time()) >= self._period_ends:
            self._period_ends, self._bytes, self._reads = now + _THROTTLE_PERIOD, 0, 0
        size = super()._read()
        self._bytes, self._reads = self._bytes + size, self._reads + 1
        if (
            self._bytes >= _BYTES_PER_PERIOD or self._reads >= _READS_PER_PERIOD
        ) and not self._throttled:
            self._set_throttled(True)
            self._loop.call_at(self._period_ends, self._set_throttled, False)
        return size

    def _set_throttled(self, throttled: bool) -> None:
        self._throttled = throttled
        self.set_flowing(self._flow_wanted)


class PipeWriter:
    """Writes to a descriptor as fast as the other end reads. Discards once that end is closed."""

    def __init__(self, pipe: IO[bytes]) -> None:
        self._loop = asyncio.get_running_loop()
        self._pipe = pipe
        self._backlog = bytearray()
        self._ending = False
        _set_nonblocking(pipe)

    @classmethod
    def take_over(cls, saved: SavedWriter) -> Self:
        writer = cls(reopen(saved.descriptor, "wb"))
        writer.write(saved.backlog, last=saved.ending)
        return writer

    def hand_over(self) -> SavedWriter:
        return SavedWriter(_descriptor(self._pipe), bytes(self._backlog), self._ending)

    @property
    def backlog(self) -> int:
        return len(self._backlog)

    @property
    def closed(self) -> bool:
        return self._ending or self._pipe.closed

    def offer(self, data: bytes, *, last: bool = False) -> None:
        """Write what somebody typed, unless too much of that is unread."""
        if self.backlog + len(data) > _MAX_UNREAD:
            message = f"at most 1 MiB of input can wait to be read, and {self.backlog} bytes do"
            raise HostError(message, "input_full")
        self.write(data, last=last)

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
        except OSError:  # A broken pipe, or a terminal with no process left.
            self.close()
            return
        del self._backlog[:written]
        if self._backlog:
            self._loop.add_writer(descriptor, self._flush)
        elif self._ending:
            self.close()
        else:
            self._loop.remove_writer(descriptor)


class TailBuffer:
    """The last `limit` bytes of a stream."""

    def __init__(self, limit: int) -> None:
        self.end = 0
        """How many bytes the stream has had."""
        self._limit = limit
        self._data = bytearray()

    def __bytes__(self) -> bytes:
        return bytes(self._data)

    def since(self, offset: int) -> bytes:
        """Return what is kept of the stream from `offset` on."""
        return bytes(self._data[max(len(self._data) - (self.end - offset), 0) :])

    def append(self, data: bytes) -> None:
        self.end += len(data)
        self._data += data
        del self._data[: -self._limit]

    def hand_over(self) -> SavedTail:
        return SavedTail(bytes(self), self.end)

    def take_over(self, saved: SavedTail) -> None:
        self._data, self.end = bytearray(saved.data), saved.end


def _set_nonblocking(pipe: IO[bytes]) -> None:
    if not pipe.closed:
        os.set_blocking(pipe.fileno(), False)


def _descriptor(pipe: IO[bytes]) -> Descriptor | None:
    return None if pipe.closed else Descriptor(pipe.fileno())
