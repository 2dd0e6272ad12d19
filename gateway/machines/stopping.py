"""Ending all that runs on other machines. It needs no running gateway."""

import asyncio
import math
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import partial

from gateway.base.tasks import describe
from gateway.config.model import Config
from gateway.contract.extension import StoreError
from gateway.hosts import sandboxed
from gateway.hosts.client import HostError
from gateway.hosts.remote import RemoteClient
from gateway.hosts.supervision import EXIT_TIMEOUT
from gateway.links.remote import Remote
from gateway.links.stream import LinkError
from gateway.machines import records
from gateway.machines.visits import Visits, has_store, in_store

_END_TIMEOUT = sandboxed.GRACE + 2 * EXIT_TIMEOUT


async def end_host(remote: Remote) -> None:
    """Returns only if the host and its children are gone."""
    try:
        async with RemoteClient(remote) as host, asyncio.timeout(_END_TIMEOUT):
            await sandboxed.shut_down_all(host, partial(sandboxed.RemoteSocket, host))
            await host.shutdown()
    except TimeoutError:
        raise LinkError(f"its host has not ended within {_END_TIMEOUT:g} s") from None
    if not remote.is_open:
        raise LinkError("the link was lost while its agents were being ended")


async def stop_machines(
    config: Config, *, tried_since: float = math.inf, after: asyncio.Task[None] | None = None
) -> dict[str, str]:
    """End the host of each machine in use. Return, by name, why any could not be ended.

    A gateway's link would start a new host, so a gateway names the task that closes its links as
    `after`. A machine on which an attempt has failed since `tried_since` is not waited for again.
    """
    if not has_store(config.state_dir):
        return {}
    try:
        names = await in_store(config.state_dir, records.in_use)
        failed = await in_store(config.state_dir, records.failed_stops, tried_since)
    except StoreError as error:
        return dict.fromkeys(config.machines, str(error))
    missed = {name: failed[name] for name in names & failed.keys()}
    missed |= await stop_each(config, names - missed.keys(), after)
    return dict(sorted(missed.items()))


async def stop_each(
    config: Config, names: Collection[str], after: asyncio.Task[None] | None = None
) -> dict[str, str]:
    """A store that takes no write keeps no machine from being stopped."""
    state_dir, missed = config.state_dir, dict[str, str]()

    async def stop(name: str) -> None:
        try:
            async with visits.reach(name) as remote:
                if after:
                    await asyncio.wait([after])
                await end_host(remote)
        except (OSError, HostError) as error:
            missed[name] = describe(error)
        with suppress(StoreError):
            if name in missed:
                await in_store(state_dir, records.set_stop_failed, name, missed[name])
            else:
                await in_store(state_dir, records.set_stopped, name)

    with suppress(StoreError):
        await in_store(state_dir, records.owe_stops, names)
    async with Visits(config) as visits:
        await asyncio.gather(*map(stop, names))
    return missed


def explain(missed: Mapping[str, str]) -> list[str]:
    """What to tell the operator of the machines that `stop_machines` has returned."""
    lines = [f"The machine {name} could not be stopped: {why}." for name, why in missed.items()]
    then = (
        "Agents there are ended when their machine next meets this gateway, or else once they have "
        "been without one for the machine's `wait` (at least an hour)."
    )
    return [*lines, then] if lines else []
