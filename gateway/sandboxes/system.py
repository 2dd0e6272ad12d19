"""All that sandboxes need of their machine's disk and processes."""

import asyncio
from abc import ABC, abstractmethod
from pathlib import Path

from gateway.config.model import LiveConfig
from gateway.contract.sandbox import SandboxCommand
from gateway.hosts import sandboxed
from gateway.hosts.client import HostClient
from gateway.hosts.remote import RemoteClient
from gateway.sandboxes import command
from gateway.sandboxes.plan import Plan
from gateway.sandboxes.shutdown import shut_down_sandboxes

#: A machine's own host, which is in no sandbox.
OuterHost = HostClient | RemoteClient


class System(ABC):
    """On another machine, any of these may raise `HostError`."""

    host: OuterHost

    @abstractmethod
    def socket(self, sandbox: str) -> sandboxed.Socket: ...

    @abstractmethod
    async def wait_until_in_reach(self) -> None: ...

    @abstractmethod
    async def real_path(self, path: Path) -> Path: ...

    @abstractmethod
    async def build(self, plan: Plan) -> SandboxCommand:
        """See `command.for_host`."""

    @abstractmethod
    async def clear(self, plan: Plan, *, with_host_files: bool) -> None:
        """See `command.clear`."""

    @abstractmethod
    async def outer_pids(self, root: int) -> dict[int, int]:
        """See `sandboxed.outer_pids`."""

    @abstractmethod
    async def shut_down(self) -> None:
        """Tell the host in each sandbox to end, so that its services get their grace."""


class LocalSystem(System):
    def __init__(self, config: LiveConfig, host: HostClient) -> None:
        self.host, self._config, self._state_dir = host, config, config.current.state_dir

    def socket(self, sandbox: str) -> Path:
        return sandboxed.socket_path(self._state_dir, sandbox)

    async def wait_until_in_reach(self) -> None:
        return

    async def real_path(self, path: Path) -> Path:
        return await asyncio.to_thread(path.resolve)

    async def build(self, plan: Plan) -> SandboxCommand:
        return await command.for_host(self._config.current, plan)

    async def clear(self, plan: Plan, *, with_host_files: bool) -> None:
        await asyncio.to_thread(
            command.clear, self._state_dir, plan, with_host_files=with_host_files
        )

    async def outer_pids(self, root: int) -> dict[int, int]:
        return await asyncio.to_thread(sandboxed.outer_pids, root)

    async def shut_down(self) -> None:
        await shut_down_sandboxes(self._state_dir)
