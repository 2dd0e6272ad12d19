"""Ending all that runs on other machines. It needs no running gateway."""

import asyncio
import math
from collections.abc import Collection, Mapping
from contextlib import suppress

from gateway.base.tasks import describe
from gateway.config.model import Config
from gateway.contract.extension import StoreError
from gateway.machines import records
from gateway.machines.visits import Visits, has_store, in_store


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
                await remote.stop_host()
        except OSError as error:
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
