"""Telling every admin something, in private."""

import asyncio
import logging
from collections.abc import AsyncIterator
from functools import partial
from itertools import islice

from gateway.base.backoff import backoff
from gateway.base.events import EventBus
from gateway.base.tasks import Tasks, wait_for
from gateway.channels.channels import Channels
from gateway.channels.running import RunningChannel
from gateway.contract.channel import ChannelError, Refused, Unreachable
from gateway.contract.views import Address
from gateway.inbox.access import Access
from gateway.kit.retrying import retry_until_stored
from gateway.outbox.failures import ALERTS, AlertStored
from gateway.outbox.outbox import Outbox
from gateway.store import values
from gateway.store.database import Database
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

    async def send_about(self, closed: Address, markdown: str, key: str) -> None:
        """Tell of a chat that cannot be written to, in every admin's chat but that one."""
        async with asyncio.TaskGroup() as tasks:
            for running in self._channels.configured():
                for admin in self._access.admins(running.name):
                    own_key = f"{key}:{running.name}:{admin}"
                    message = OutboxMessage(markdown, key=own_key, report="alert")
                    tasks.create_task(self._send(running, admin, message, unless=closed))

    async def chats(self) -> AsyncIterator[Address]:
        """Each admin's private chat. After the last, it raises any failure that may pass."""
        failure = None
        for running in self._channels.configured():
            for admin in self._access.admins(running.name):
                try:
                    async with running.calling(admin) as channel:
                        chat = await channel.direct_chat(admin)
                except (Refused, Unreachable) as error:
                    log.warning("cannot reach admin %s on %s: %s", admin, running.name, error)
                except ChannelError as error:
                    failure = error
                else:
                    if chat:
                        yield Address(running.name, chat)
        if failure:
            raise failure

    async def _send(
        self,
        running: RunningChannel,
        admin: str,
        message: OutboxMessage,
        unless: Address | None = None,
    ) -> None:
        for pause in islice(backoff(1, 300), _ATTEMPTS):
            try:
                async with running.calling(admin) as channel:
                    chat = await channel.direct_chat(admin)
            except ChannelError as error:
                log.warning("cannot reach admin %s on %s: %s", admin, running.name, error)
                await asyncio.sleep(pause)
            else:
                if chat and (to := Address(running.name, chat)) != unless:
                    await retry_until_stored(partial(self._outbox.post, to, message))
                return


class DeliveryAlerts:
    """Passes on the alerts that the outbox has stored, and removes each only after that."""

    def __init__(self, db: Database, alerts: AdminAlerts, bus: EventBus) -> None:
        self._db, self._alerts = db, alerts
        self._stored = asyncio.Event()
        self._under_way: set[str] = set()
        bus.listen(AlertStored, lambda _: self._stored.set())

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                stored = await retry_until_stored(partial(self._db.read, values.of, ALERTS))
                for key in stored.keys() - self._under_way:
                    self._under_way.add(key)
                    tasks.create_task(self._pass_on(key, *stored[key]))
                await wait_for(self._stored, None)

    async def _pass_on(self, key: str, channel: str, chat: str, markdown: str) -> None:
        await self._alerts.send_about(Address(channel, chat), markdown, key)
        await retry_until_stored(partial(self._db.write, values.put, ALERTS, key, None))
        self._under_way.remove(key)
