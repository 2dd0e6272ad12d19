"""The parts of a running gateway, wired together."""

import asyncio
import logging
import time
from functools import partial
from typing import Literal

from gateway.app.context import Context
from gateway.app.host_monitor import HostKeeper
from gateway.base.backoff import backoff
from gateway.base.tasks import Tasks
from gateway.channels.running import Channels, Link
from gateway.contract.channel import ChannelError
from gateway.contract.views import Address, ChatMoved
from gateway.inbox.access import Access
from gateway.inbox.attachments import Fetcher
from gateway.inbox.dispatcher import Dispatcher
from gateway.inbox.inlet import ChannelInlet
from gateway.inbox.prompts import Handover
from gateway.outbox.progress import Progress
from gateway.outbox.sender import Courier
from gateway.plugins.extensions import Extensions
from gateway.sessions.catalog import Catalog
from gateway.sessions.commit import Committer
from gateway.sessions.launch import Launcher
from gateway.sessions.machine import lifecycle
from gateway.sessions.manager import Registry
from gateway.sessions.supervisor import Supervisor
from gateway.store.database import insist
from gateway.store.outbox import Letter
from gateway.tools.server import ToolServer

log = logging.getLogger(__name__)

#: "leave" lets agents work on, "restart" does too and comes back, and "stop" ends everything.
Farewell = Literal["leave", "restart", "stop"]

_ALERT_ATTEMPTS = 12


class Core:
    def __init__(self, context: Context) -> None:
        self.context, self.db = context, context.db
        self.started_at = time.time()
        self.tasks = Tasks()
        #: What is wrong with the config file, while older settings are in use.
        self.config_error: str | None = None
        self.farewell: Farewell | None = None
        self.ending = asyncio.Event()

        self.extensions = Extensions(context)
        self.channels = Channels(context)
        self.courier = Courier(context, self.channels, self._move_chat)
        self.access = Access(context, self.courier)
        self.tools = ToolServer(context, self.extensions, self.access)
        self.launcher = Launcher(context, self.extensions)
        self.supervisor = Supervisor(context, self.launcher, self.tools)
        committer = Committer(context, self.courier)
        self.registry = Registry(context, self.launcher, committer, self.supervisor)
        self.catalog = Catalog(context, self.registry)
        self.keeper = HostKeeper(context, self.supervisor)
        self.progress = Progress(context, self.channels, self.courier, self.registry.on_show)
        fetcher = Fetcher(context, self.channels, self.extensions)
        handover = Handover(context, self.registry, self.courier, fetcher)
        self.dispatcher = Dispatcher(
            context, self.access, self.registry, handover, self.courier, self.extensions
        )

    def end(self, farewell: Farewell) -> None:
        """Ask the gateway to end. A wish to stop outranks any other."""
        self.farewell = "stop" if "stop" in (farewell, self.farewell) else farewell
        self.ending.set()

    def inlet_for(self, link: Link) -> ChannelInlet:
        parts = (self.access, self.dispatcher, self.courier, self.extensions)
        return ChannelInlet(self.context, *parts, self._move_chat, link)

    def alert(self, markdown: str) -> None:
        """Tell every admin, in private."""
        for link in self.channels.configured():
            for admin in self.access.admins(link.name):
                self.tasks.spawn(self._alert(link, admin, markdown), "alert")

    async def enforce_access(self) -> None:
        for runner in self.registry.active():
            await runner.step(lifecycle.revoke, partial(self.access.bars, runner.session.channel))

    async def _alert(self, link: Link, admin: str, markdown: str) -> None:
        for _, pause in zip(range(_ALERT_ATTEMPTS), backoff(1, 300), strict=False):
            try:
                async with link.calling(admin) as channel:
                    chat = await channel.direct_chat(admin)
            except ChannelError as error:
                log.warning("cannot reach admin %s on %s: %s", admin, link.name, error)
                await asyncio.sleep(pause)
            else:
                if chat:
                    await insist(
                        partial(self.courier.post, Address(link.name, chat), Letter(markdown))
                    )
                return

    async def _move_chat(self, old: Address, new: Address) -> None:
        await self.registry.move_chat(old, new)
        await self.courier.resume()
        self.context.bus.publish(ChatMoved(old, new))
