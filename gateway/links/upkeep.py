"""What only the machine itself can do to its hosts: start, wake and end them."""

import asyncio
import logging
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path

from gateway.host import ownership
from gateway.hosts import connection, sandboxed, supervision
from gateway.hosts.client import HostClient, HostError, HostUnavailable, stop_everything

log = logging.getLogger(__name__)

#: Silence is counted in attempts to connect, so that the machine's sleep is none. These take 60 s.
_KILL_AFTER = 4
#: The longest that `ensure_host` and `stop_host` take.
ENSURE_TIMEOUT = (_KILL_AFTER + 2) * connection.CONNECT_TIMEOUT
STOP_TIMEOUT = 2 * sandboxed.GRACE + 3 * supervision.EXIT_TIMEOUT


async def ensure_host(state_dir: Path) -> None:
    """Return once a host answers. One that stays silent is replaced."""
    if not ownership.is_owned(state_dir) and await asyncio.to_thread(
        supervision.was_deleted, state_dir
    ):
        log.warning("%s was deleted or replaced; ending any processes of the old one", state_dir)
        await stop_everything(state_dir)
    silences: Counter[int] = Counter()
    while True:
        hosts = ownership.live_hosts(state_dir)
        for pid in hosts:
            supervision.wake_or_kill(pid, kill=silences[pid] >= _KILL_AFTER)
        try:
            return await (await connection.connect(state_dir, {}, start=True)).close()
        except HostUnavailable as error:
            if error.code != "timeout" or not hosts:
                raise
        silences.update(hosts)


async def stop_hosts(root: Path) -> None:
    """End every host under `root`, and all that it runs."""
    for folder in await asyncio.to_thread(lambda: list(root.glob("*/host"))):
        await stop_host(folder.parent)


async def stop_host(state_dir: Path) -> None:
    """It need not answer."""
    sandboxes = []
    with suppress(HostError, TimeoutError):
        async with asyncio.timeout(2 * sandboxed.GRACE), HostClient(state_dir, start=False) as host:
            sandboxes = await sandboxed.shut_down_all(
                host, partial(sandboxed.socket_path, state_dir)
            )
    await stop_everything(state_dir)
    for name in sandboxes:
        await asyncio.to_thread(sandboxed.clear, state_dir, name)
