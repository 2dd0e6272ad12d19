"""Framing: one line of JSON, then as many raw bytes as its `size` says."""

import asyncio
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from gateway.host.errors import HostError

MAX_FRAME = 16 << 20


class Frame(NamedTuple):
    header: dict[str, Any]
    body: bytes = b""


class Malformed(HostError):
    """A line is not a header. The stream can still be read."""

    code = "bad_request"


class TooLarge(HostError):
    """A frame is over the limit. If it was being read, the stream is of no further use."""

    code = "too_large"

    def __init__(self) -> None:
        super().__init__(f"a message to or from the host is limited to {MAX_FRAME >> 20} MiB")


def encode(header: Mapping[str, Any], body: bytes = b"") -> bytes:
    line = json.dumps({**header, "size": len(body)} if body else header, separators=(",", ":"))
    if len(line) + 1 + len(body) > MAX_FRAME:
        raise TooLarge
    return b"%s\n%s" % (line.encode(), body)


async def read_frame(reader: asyncio.StreamReader) -> Frame:
    """Read from a stream whose limit is `MAX_FRAME`. Raises EOFError at its end."""
    try:
        line = await reader.readuntil(b"\n")
    except asyncio.LimitOverrunError:
        raise TooLarge from None
    header, size = _parse_header(line)
    return Frame(header, await reader.readexactly(size))


class FrameBuffer:
    """What has arrived of a stream and has yet to be taken as frames."""

    def __init__(self) -> None:
        self._data = bytearray()
        self._needed = 0  # So that a header is not parsed again for each piece of its body.

    def __bytes__(self) -> bytes:
        return bytes(self._data)

    def append(self, data: bytes) -> None:
        self._data += data

    def take(self) -> Frame | None:
        """Return the next frame, or None until all of it is there."""
        data = self._data
        if len(data) < self._needed:
            return None
        if not (start := data.find(b"\n") + 1):
            if len(data) > MAX_FRAME:
                raise TooLarge
            return None
        try:
            header, size = _parse_header(bytes(data[:start]))
        except Malformed:
            del data[:start]
            raise
        if len(data) < (end := start + size):
            self._needed = end
            return None
        frame, self._needed = Frame(header, bytes(data[start:end])), 0
        del data[:end]
        return frame


def _parse_header(line: bytes) -> tuple[dict[str, Any], int]:
    """Return the fields, and the size of the body."""
    try:
        header = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise Malformed(f"the header is not JSON: {error}") from None
    if not isinstance(header, dict):
        raise Malformed("the header is not a JSON object")
    size = header.pop("size", 0)
    if type(size) is not int or size < 0:
        raise Malformed("`size` is not a byte count")
    if len(line) + size > MAX_FRAME:
        raise TooLarge
    return header, size
