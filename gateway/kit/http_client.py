"""A channel's HTTP connections to its platform."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gateway.base.tasks import describe
from gateway.base.wording import size
from gateway.contract.channel import Refused
from gateway.kit.network import http_connector
from gateway.kit.platform_calls import http_failure

if TYPE_CHECKING:
    import aiohttp

_CONNECT_TIMEOUT = 10
_READ_TIMEOUT = 60
_CHUNK = 1 << 18


class HttpClient:
    """An aiohttp session on `http_connector`, opened on first use. `platform` is for errors."""

    def __init__(self, platform: str) -> None:
        self._platform = platform
        self._session: aiohttp.ClientSession | None = None

    @property
    def session(self) -> aiohttp.ClientSession:
        """For a library that takes one."""
        import aiohttp  # Slow to import, and `gateway.api` must not be.

        self._session = self._session or aiohttp.ClientSession(
            connector=http_connector(),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(connect=_CONNECT_TIMEOUT, sock_read=_READ_TIMEOUT),
        )
        return self._session

    @asynccontextmanager
    async def request(
        self, method: str, url: str, **options: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """As aiohttp's. A 5xx status, and a network error within the block, are `ChannelError`s."""
        import aiohttp

        try:
            async with self.session.request(method, url, **options) as response:
                if (status := response.status) >= HTTPStatus.INTERNAL_SERVER_ERROR:
                    raise http_failure(f"{self._platform} answered with status {status}", status)
                yield response
        except (aiohttp.ClientError, TimeoutError) as error:
            # An address may hold a token, and so may the text of an error.
            cause = getattr(error, "message", None) or describe(error)
            message = f"no answer from {self._platform}: {str(cause).replace(url, '...')}"
            raise http_failure(message, error) from None

    async def save(self, response: aiohttp.ClientResponse, target: Path, limit: int) -> None:
        """Write a response's body to a file. Raises `Refused` past `limit` bytes."""
        with await asyncio.to_thread(target.open, "wb") as file:
            async for chunk in response.content.iter_chunked(_CHUNK):
                if max(file.tell() + len(chunk), response.content_length or 0) > limit:
                    raise Refused(f"it is larger than {size(limit)}")
                await asyncio.to_thread(file.write, chunk)

    async def close(self) -> None:
        """Release the connections."""
        if self._session:
            await self._session.close()
