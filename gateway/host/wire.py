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
    return Frame(header, await reader.readexactly(size))
