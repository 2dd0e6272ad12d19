"""Small things that every channel needs: classifying failures, reconnecting, uploading."""

import asyncio
from collections.abc import Iterator
from http import HTTPStatus
from pathlib import Path

from gateway.base.backoff import backoff
from gateway.base.printable import printable
from gateway.contract.channel import ChannelError, Inlet, OutcomeUnknown, Refused

#: For a message whose earlier attempt may have arrived. See `Outgoing.unsure_since`.
POSSIBLE_REPEAT = "(possibly a repeat)"

_ATTEMPTS_PER_DOUBLING = 10


def http_failure(message: str, cause: Exception | int) -> ChannelError:
    """The error to raise for a call that ended in a network error of aiohttp, or a 5xx status.

    It is `OutcomeUnknown` unless the call cannot have had an effect: no connection was made, or
    the status is 503. Keep tokens out of `message`; the text of aiohttp's errors may hold a URL.
    """
    import aiohttp  # Slow to import, and loaded already by whoever made the call.

    unsent = isinstance(cause, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError)
    if unsent or cause == HTTPStatus.SERVICE_UNAVAILABLE:
        return ChannelError(message)
    return OutcomeUnknown(message)


def reconnect_backoff() -> Iterator[float]:
    """Endless pauses in seconds between attempts to reach a platform, from 0.25 up to 15.

    Beyond the first quarter of a second, none is longer than a tenth of those before it together,
    so the end of a short outage is noticed at once. Take a new iterator for each outage.
    """
    for pause in backoff(0.25, 15):
        yield from [pause] * _ATTEMPTS_PER_DOUBLING


def is_command(text: str, inlet: Inlet) -> bool:
    """Whether this is one of the gateway's commands, which open no thread."""
    ours = {*inlet.commands, "answer", "start"}  # People type these too, though no menu has them.
    return text.startswith("/") and text.split()[0][1:] in ours


async def read_upload(path: Path) -> tuple[str, bytes]:
    """The name and bytes to upload for `Outgoing.file`. Raises `Refused` if it is unreadable."""
    name = printable(path.name, "_", strict=True)
    try:
        return name, await asyncio.to_thread(path.read_bytes)
    except OSError as error:
        raise Refused(f"cannot read {name}: {error.strerror}") from None
