"""Telling every admin something, in private."""

import asyncio
import logging
from functools import partial
from itertools import islice

from gateway.base.backoff import backoff
from gateway.base.tasks import Tasks
from gateway.channels.running import Channels, RunningChannel
from gateway.contract.channel import ChannelError
from gateway.contract.views import Address
from gateway.inbox.access import Access
from gateway.outbox.outbox import Outbox
from gateway.store.database import retry_until_stored
from gateway.store.outbox import OutboxMessage

log = logging.getLogger(__name__)

_ATTEMPTS = 12


class AdminAlerts:
    def __init__(self, channels: Channels, access: Access, outbox: Outbox, tasks: Tasks) -> None:
        self._channels, self._access, self._outbox, self._tasks = channels, access, outbox, tasks

    def send(self, markdown: str) -> None:
        for running in self._channels.configured():
            for admin in self._access.admins(running.name):
                self._tasks.spawn(self._send(running, admin, OutboxMessage(markdown)), "alert")

    async def _send(self, running: RunningChannel, admin: str, message: OutboxMessage) -> None:
        for pause in islice(backoff(1, 300), _ATTEMPTS):
            try:
                async with running.calling(admin) as channel:
                    chat = await channel.direct_chat(admin)
            except ChannelError as error:
                log.warning("cannot reach admin %s on %s: %s", admin, running.name, error)
                await asyncio.sleep(pause)
            else:
                if chat:
                    to = Address(running.name, chat)
                    await retry_until_stored(partial(self._outbox.post, to, message))
                return
