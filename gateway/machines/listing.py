"""A machine as JSON data. Keys are only ever added."""

import asyncio
from typing import Literal, TypedDict

from gateway.base.tasks import describe
from gateway.config.machines import MachineInfo
from gateway.config.model import Config
from gateway.machines.link import MachineLink, Status
from gateway.machines.visits import FORGOTTEN, Visits


class MachineJson(TypedDict):
    name: str
    link: Literal["ssh", "nats"] | None  #: None if it is no longer in the config.
    status: Status | Literal["reachable"]  #: "reachable" while no gateway runs to connect to it.
    since: float | None
    problem: str | None
    labels: list[str]
    live: int | None
    max_live: int
    version: str | None
    platform: str | None


def _from_config(config: Config) -> MachineJson:
    """What the config on a machine says of it."""
    assert config.machine
    info, settings = config.machine, config.machines.get(config.machine.name)
    return {
        "name": info.name,
        "link": None if not settings else "ssh" if settings.ssh else "nats",
        "status": "unreachable",
        "since": None,
        "problem": None,
        "labels": list(settings.labels) if settings else [],
        "live": None,
        "max_live": config.max_live,
        "version": info.version or None,
        "platform": info.platform or None,
    }


def machine_json(config: Config, link: MachineLink, live: int) -> MachineJson:
    problem = link.problem or link.upgrade_error
    if errors := ", ".join(sorted(set(map(str, link.spool_errors.values())))):
        problem = f"its host cannot save output: {errors}"
    return _from_config(config) | {
        "status": link.status,
        "since": link.since,
        "problem": problem or None,
        "live": live,
    }


async def try_each(config: Config) -> list[MachineJson]:
    """The listing when no gateway runs. It starts no host."""

    async def try_one(name: str) -> MachineJson:
        last_seen = _from_config(config.on(known.get(name) or MachineInfo(name=name)))
        if name in forgotten:
            return last_seen | {"status": "forgotten", "problem": FORGOTTEN}
        try:
            async with visits.reach(name) as remote:
                return _from_config(config.on(remote.info)) | {"status": "reachable"}
        except OSError as error:
            return last_seen | {"problem": describe(error)}

    async with Visits(config) as visits:
        known, forgotten = await visits.known(), await visits.forgotten()
        return await asyncio.gather(*map(try_one, config.machines))
