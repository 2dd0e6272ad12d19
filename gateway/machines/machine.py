"""One machine, and all that the gateway has for working there."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from gateway.base.events import EventBus
from gateway.config.machines import MachineInfo
from gateway.config.model import LiveConfig
from gateway.hosts.client import HostClient
from gateway.machines.link import MachineLink, Status
from gateway.projects.catalog import Catalog
from gateway.projects.worktrees import Worktrees
from gateway.sandboxes.hosts import Hosts
from gateway.sandboxes.services import ServiceRouter
from gateway.store.database import Database

T = TypeVar("T")

#: Stands for the gateway's own machine in a request. No other can have this name.
OWN_MACHINE = "."


class Machine:
    """Each part sees the config as it is on this machine, and so serves any machine alike."""

    def __init__(
        self, config: LiveConfig, way: HostClient | MachineLink, db: Database, bus: EventBus
    ) -> None:
        self.config = config
        self.link = way if isinstance(way, MachineLink) else None
        self.name = self.link.name if self.link else None  #: None for the gateway's own.
        host = way.host if isinstance(way, MachineLink) else way
        self.hosts = Hosts(config, host, bus)
        self.services = ServiceRouter(config, self.hosts)
        self.catalog = Catalog(config, db, host)
        self.worktrees = Worktrees(config, self.catalog, self.hosts)

    @property
    def info(self) -> MachineInfo:
        """What another machine has said of itself."""
        assert self.config.current.machine
        return self.config.current.machine

    @property
    def status(self) -> Status:
        return self.link.status if self.link else "connected"

    @property
    def losses(self) -> int | None:
        """How often its link has been lost, or None while that is down. For `lost_since`."""
        return 0 if not self.link else self.link.losses if self.link.is_up else None

    def lost_since(self, losses: int | None) -> bool:
        """If so, whatever has failed meanwhile may have failed only for that."""
        return losses is None or losses != self.losses

    async def retrying(self, work: Callable[[], Awaitable[T]], patience: float) -> T:
        """Repeat `work` if it fails along with the link, and that is back within `patience`."""
        while True:
            losses = self.losses
            try:
                return await work()
            except Exception:
                if not (self.link and self.lost_since(losses) and await self.link.back(patience)):
                    raise

    @property
    def max_live(self) -> int:
        return self.config.current.max_live
