"""One connection to the broker, and its streams. It is never mended: its owner makes another."""

import asyncio
import logging
import secrets
import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Self

from nats import errors
from nats.aio.client import Client
from nats.aio.msg import Msg

from gateway.base.tasks import Tasks, describe, unless
from gateway.links.nats_stream import NatsStream
from gateway.links.stream import LinkError

log = logging.getLogger(__name__)

_CONNECT_TIMEOUT = 8.0
_PING_TIMEOUT = 3
_MAX_MISSED = 2


class Broker:
    def __init__(self, url: str) -> None:
        self.url, self.id = url, secrets.token_hex(8)
        self.lost = asyncio.Event()
        self.streams: dict[str, NatsStream] = {}  #: By the subject on which each receives.
        self._client, self._tasks = Client(), Tasks()
        self._error: Exception | None = None

    @classmethod
    async def connect(cls, url: str, seed: str, ca: str) -> Self:
        """`ca` is the one authority to trust, as PEM. If it is empty, the system's are."""
        broker = cls(url)
        try:
            async with asyncio.timeout(_CONNECT_TIMEOUT):
                await broker._connect(seed, ca)
        except BaseException as error:
            cause = broker._error if isinstance(error, errors.NoServersError) else error
            await broker.close()
            if isinstance(cause, OSError | errors.Error | ValueError):
                raise _explained(url, cause) from None
            raise
        broker._tasks.spawn(broker._watch(), "watching the broker")
        return broker

    async def subscribe(self, subject: str, receive: Callable[[Msg], Awaitable[None]]) -> None:
        try:
            await self._client.subscribe(subject, cb=receive)
        except errors.Error:
            raise self.loss from None

    async def publish(self, subject: str, data: bytes = b"", *, if_unheard: str = "") -> None:
        """If nobody listens, the broker sends an empty message to the subject `if_unheard`."""
        try:
            await self._client.publish(subject, data, reply=if_unheard)
        except errors.Error:
            raise self.loss from None

    async def flush(self) -> None:
        """Wait until the broker has acted on all that was subscribed and published, or is lost."""
        try:
            for _ in range(2):  # The client writes a ping ahead of what it has buffered.
                await unless(self._client.flush(int(_CONNECT_TIMEOUT)), self.lost.wait())
        except errors.Error:
            raise self.loss from None

    def stream(self, *, sends: str, receives: str) -> NatsStream:
        if self.lost.is_set():
            raise self.loss
        stream = NatsStream(partial(self.publish, sends, if_unheard=receives))
        self.streams[receives] = stream
        sending = self._tasks.spawn(stream.send_all(), "sending to the broker")
        sending.add_done_callback(lambda _: self.streams.pop(receives))
        return stream

    @property
    def loss(self) -> LinkError:
        return LinkError(f"the connection to the broker at {self.url} was lost")

    async def close(self) -> None:
        await self._end_streams()
        await self._tasks.drain(1)
        await self._tasks.close()
        with suppress(OSError, errors.Error):  # Across a partition, it would wait to flush.
            await asyncio.wait_for(self._client.close(), 1)

    async def _connect(self, seed: str, ca: str) -> None:
        tls = None
        if self.url.startswith("tls:"):
            tls = await asyncio.to_thread(ssl.create_default_context, cadata=ca or None)
        await self._client.connect(
            self.url,
            nkeys_seed_str=seed,
            tls=tls,
            connect_timeout=int(_CONNECT_TIMEOUT),
            allow_reconnect=False,
            max_reconnect_attempts=1,  # It also bounds the first connection, and 0 is endless.
            reconnect_time_wait=0,
            pending_size=0,  # `publish` then never waits. Each stream bounds what it sends.
            error_cb=self._note,
            closed_cb=self._end_streams,
        )

    async def _note(self, error: Exception) -> None:
        self._error = error
        if self._client.is_connected and not isinstance(error, OSError | errors.UnexpectedEOF):
            log.warning("the broker at %s: %s", self.url, describe(error))
        if isinstance(error, errors.SlowConsumerError) and error.subject in self.streams:
            self.streams[error.subject].end()

    async def _end_streams(self) -> None:
        self.lost.set()
        for stream in self.streams.values():
            stream.end()

    async def _watch(self) -> None:
        """Any message is a sign of life. On a slow link, a ping would wait behind the data."""
        missed = 0
        while self._client.is_connected and missed < _MAX_MISSED and not self.lost.is_set():
            heard = self._client.stats["in_msgs"]
            with suppress(TimeoutError):
                await asyncio.wait_for(self.lost.wait(), 1)
            try:
                if self._client.stats["in_msgs"] == heard and not self.lost.is_set():
                    await self._client.flush(_PING_TIMEOUT)
                missed = 0
            except (OSError, errors.Error):
                missed += 1
        await self._end_streams()


def _explained(url: str, error: Exception) -> LinkError:
    if "authorization violation" in str(error).lower():
        return LinkError(
            f"the broker at {url} refuses the key. "
            "Give it what `gateway machines broker-config` prints now, and reload it"
        )
    if isinstance(error, ssl.SSLCertVerificationError):
        return LinkError(
            f"the certificate of the broker at {url} is not trusted: {error.verify_message}. "
            "A private authority is named by `ca` in [fleet], and goes into each new ticket"
        )
    if isinstance(error, TimeoutError):
        return LinkError(f"the broker at {url} does not answer")
    if isinstance(error, ConnectionRefusedError):
        return LinkError(f"no broker listens at {url}")
    return LinkError(f"the broker at {url} cannot be reached: {describe(error)}")
