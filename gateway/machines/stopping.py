"""Ending all that runs on other machines. It needs no running gateway."""

import asyncio
from functools import partial

from gateway.hosts import sandboxed
from gateway.hosts.remote import RemoteClient
from gateway.hosts.supervision import EXIT_TIMEOUT
from gateway.links.remote import Remote
from gateway.links.stream import LinkError


async def end_host(remote: Remote) -> None:
    """Returns only if the host and its children are gone."""
    async with RemoteClient(remote) as host, asyncio.timeout(sandboxed.GRACE + 2 * EXIT_TIMEOUT):
        await sandboxed.shut_down_all(host, partial(sandboxed.RemoteSocket, host))
        await host.shutdown()
    if not remote.is_open:
        raise LinkError("the link was lost while its agents were being ended")
