"""Reaching machines once, for a command that works whether or not a gateway runs."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from pathlib import Path
from typing import Concatenate, ParamSpec, Self, TypeVar

from gateway.config.machines import MachineInfo
from gateway.config.model import Config, LiveConfig
from gateway.contract.extension import StoreError
from gateway.hosts.remote import RemoteClient
from gateway.links.links import Links
from gateway.links.remote import Remote, reach
from gateway.links.stream import LinkError
from gateway.machines import records
from gateway.store.database import FILE_NAME, Database
from gateway.store.snapshot import LOCK_TIMEOUT

P = ParamSpec("P")
T = TypeVar("T")

FORGOTTEN = "it has been forgotten"
_REACH_TIMEOUT = 15.0


def has_store(state_dir: Path) -> bool:
    return (state_dir / FILE_NAME).is_file()


async def in_store(
    state_dir: Path,
    work: Callable[Concatenate[sqlite3.Connection, P], T],
    *args: P.args,
    **kwargs: P.kwargs,
) -> T:
    """Use `records`. It migrates nothing, since a gateway of another release may own the file."""
    path = (state_dir / FILE_NAME).absolute()

    def run() -> T:
        db = sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True, timeout=LOCK_TIMEOUT)
        with closing(db), db:
            return work(db, *args, **kwargs)

    try:
        return await asyncio.to_thread(run)
    except sqlite3.Error as error:
        raise StoreError(f"{path}: {error}") from error


async def ensure_store(state_dir: Path) -> None:
    if not has_store(state_dir):
        await asyncio.to_thread(state_dir.mkdir, 0o700, parents=True, exist_ok=True)
        async with Database(state_dir / FILE_NAME):
            pass


class Visits:
    """Its links are beside those of a running gateway, and disturb none of them."""

    def __init__(self, config: Config) -> None:
        self.config, self._links = config, Links(LiveConfig(config))
        self._identifying = asyncio.Lock()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._links.close()

    @asynccontextmanager
    async def reach(self, name: str) -> AsyncIterator[Remote]:
        """One short attempt. Raises `LinkError`."""
        async with AsyncExitStack() as stack:
            try:
                attempt = reach(self._links.open, await self._gateway_id(), name)
                async with asyncio.timeout(_REACH_TIMEOUT):
                    remote = await stack.enter_async_context(attempt)
            except TimeoutError:
                raise LinkError(f"it did not answer within {_REACH_TIMEOUT:g} s") from None
            except StoreError as error:
                raise LinkError(str(error)) from None
            yield remote

    @asynccontextmanager
    async def host(self, name: str) -> AsyncIterator[tuple[Config, RemoteClient]]:
        """The config on a machine, and its host. One that this starts ends when it is idle."""
        if name in await self.forgotten():
            raise LinkError(FORGOTTEN)
        async with self.reach(name) as remote, RemoteClient(remote) as host:
            with suppress(StoreError):  # So that `gateway stop` knows of that host.
                await in_store(self.config.state_dir, records.save, remote.info)
            yield self.config.on(remote.info), host

    async def known(self) -> dict[str, MachineInfo]:
        with suppress(StoreError):
            return {i.name: i for i in await in_store(self.config.state_dir, records.known)}
        return {}

    async def forgotten(self) -> set[str]:
        with suppress(StoreError):  # There is none yet, or `reach` says what is wrong with it.
            return await in_store(self.config.state_dir, records.forgotten)
        return set()

    async def _gateway_id(self) -> str:
        async with self._identifying:
            await ensure_store(self.config.state_dir)
            return await in_store(self.config.state_dir, records.gateway_id)
