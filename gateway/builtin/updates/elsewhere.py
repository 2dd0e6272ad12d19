"""The agents' programs on other machines, each of which is named NAME@MACHINE."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from gateway.base.tasks import describe
from gateway.builtin.updates import agents
from gateway.builtin.updates.target import LOOKUP_TIMEOUT, Target
from gateway.config.model import Config
from gateway.hosts.client import HostError
from gateway.hosts.link import Link

#: Gives the config on a machine, and its host. Raises `OSError` if that is out of reach.
Reach = Callable[[str], Awaitable[tuple[Config, Link]]]


@dataclass(frozen=True)
class Copy:
    """One installation of a program."""

    target: Target
    link: Link | None
    machine: str | None = None
    out_of_reach: bool = False  #: It then has its backend's name, as its own is unknown.


async def copies(config: Config, reach: Reach, only: str | None) -> dict[str, Copy]:
    """On each machine where an agent may run, or `only` on one."""
    backends: dict[str, list[str]] = {}
    for name, agent in config.agents.items():
        for machine in config.machines_of(name):
            if only in (None, machine):
                backends.setdefault(machine, []).append(agent.backend)
    found = await asyncio.gather(*(_on(m, reach, names) for m, names in backends.items()))
    return {f"{name}@{copy.machine}": copy for each in found for name, copy in each.items()}


async def _on(machine: str, reach: Reach, backends: list[str]) -> dict[str, Copy]:
    try:
        async with asyncio.timeout(LOOKUP_TIMEOUT):
            there, link = await reach(machine)
            programs = await agents.programs(there, link)
    except (OSError, HostError) as error:
        why = "it does not answer" if isinstance(error, TimeoutError) else describe(error)
        missing = agents.MissingProgram(f"The machine {machine} is out of reach: {why}.")
        return dict.fromkeys(backends, Copy(missing, None, machine, out_of_reach=True))
    return {name: Copy(target, link, machine) for name, target in programs.items()}


def named(name: str, all_copies: dict[str, Copy]) -> dict[str, Copy]:
    """NAME is on every machine, and so may be on one that is out of reach."""
    found = {key: copy for key, copy in all_copies.items() if name in (key, _program(key))}
    targets = [copy.target for copy in found.values()]
    backends = {t.launch.agent.backend for t in targets if isinstance(t, agents.AgentProgram)}
    return found | {
        key: copy
        for key, copy in all_copies.items()
        if copy.out_of_reach and _program(key) in backends
    }


def _program(key: str) -> str:
    return key.partition("@")[0]
