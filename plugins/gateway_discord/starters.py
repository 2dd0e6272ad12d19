"""The message that a thread was opened on, which lies outside it and so has to be asked for."""

import asyncio
import logging
import time

from gateway.api import ChannelError, Quote
from gateway_discord import inbound
from gateway_discord.inbound import BotIdentity, Chat
from gateway_discord.rest import ApiRefusal, RestClient

log = logging.getLogger(__name__)

_TIMEOUT = 5
_KEPT_FOR = 3600  # The addresses of a message's files expire.


class Starters:
    def __init__(self, rest: RestClient) -> None:
        self._rest = rest
        self._known: dict[str, tuple[float, Quote | None]] = {}

    async def of(self, thread: Chat, me: BotIdentity) -> Quote | None:
        """None for a thread that began with no message, or that the bot opened for a prompt."""
        if not thread.parent or thread.owner == me.user:
            return None
        now = time.monotonic()
        self._known = {key: kept for key, kept in self._known.items() if now - kept[0] < _KEPT_FOR}
        if kept := self._known.get(thread.id):
            return kept[1]
        try:
            async with asyncio.timeout(_TIMEOUT):
                starter = await self._fetch(thread.id, thread.parent, me)
        except (ChannelError, TimeoutError) as error:
            log.warning("Cannot read the message that thread %s began with: %r", thread.id, error)
            return inbound.UNAVAILABLE
        self._known[thread.id] = now, starter
        return starter

    async def _fetch(self, thread: str, parent: str, me: BotIdentity) -> Quote | None:
        """It has the thread's own id, and is in the parent or, for a forum's post, the thread."""
        path = "/channels/{channel_id}/messages/{message_id}"
        for chat in (parent, thread):
            try:
                message = await self._rest.call("GET", path, channel_id=chat, message_id=thread)
            except ApiRefusal:
                continue
            return inbound.quote(message, me)
        return None
