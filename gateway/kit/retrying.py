"""Trying again what the gateway will not try again by itself."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from itertools import islice
from typing import TypeVar

from gateway.base.backoff import backoff
from gateway.contract.channel import Refused, RetryLater, Unreachable, WrongToken
from gateway.contract.extension import StoreError

log = logging.getLogger(__name__)

T = TypeVar("T")

_CALL_TIMEOUT = 30
_RETRIES = 6


async def with_retries(call: Callable[[], Awaitable[T]]) -> T:
    """Retry a call of the channel's own, which the gateway will not. It must be safe to repeat."""
    pauses = islice(backoff(0.25, 8), _RETRIES)
    while True:
        try:
            async with asyncio.timeout(_CALL_TIMEOUT):
                return await call()
        except (Refused, Unreachable, WrongToken, StoreError):
            raise
        except Exception as error:
            if (pause := next(pauses, None)) is None:
                raise
            log.info("Trying again after: %r", error)
            await asyncio.sleep(error.seconds if isinstance(error, RetryLater) else pause)


async def retry_until_stored(work: Callable[[], Awaitable[T]]) -> T:
    """Repeat `work` until the store takes it."""
    pauses = backoff(0.5, 15)
    while True:
        try:
            return await work()
        except StoreError as error:
            log.error("waiting for the store: %s", error)
            await asyncio.sleep(next(pauses))
