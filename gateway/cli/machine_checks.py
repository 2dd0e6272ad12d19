"""Whether other machines answer, and whether their agents would work there."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace

from gateway.base.redaction import Redactor
from gateway.base.tasks import describe
from gateway.base.version import version
from gateway.cli.health_checks import run_check
from gateway.cli.sandbox_checks import check_on_machine
from gateway.config.launches import plain_launch
from gateway.config.model import Config
from gateway.contract.checks import Finding
from gateway.hosts.client import HostError
from gateway.hosts.remote import RemoteClient
from gateway.hosts.workspace import Workspace
from gateway.machines.visits import Visits


@dataclass(frozen=True)
class MachineReport:
    findings: list[Finding]
    agents: dict[str, list[Finding]]  #: Of each agent that may run there.


async def check_machines(config: Config) -> dict[str, MachineReport]:
    async with Visits(config) as visits:
        reports = await asyncio.gather(*(_check(visits, name) for name in config.machines))
    return dict(zip(config.machines, reports, strict=True))


async def _check(visits: Visits, name: str) -> MachineReport:
    config = visits.config
    agents = config.agents_on(name)
    if name in await visits.forgotten():
        fix = f"Remove [machines.{name}], or take it back with `gateway machines add {name}`."
        fault = Finding("warning", "It has been forgotten.", fix)
    else:
        try:
            async with visits.host(name) as (there, host):
                findings = await _check_host(there, host)
                of_agents = await asyncio.gather(*(_findings(there, host, a) for a in agents))
                return MachineReport(findings, dict(zip(agents, of_agents, strict=True)))
        except (OSError, HostError) as error:
            needed = "ssh works" if config.machines[name].ssh else "`gateway join` runs there"
            fix = f"See that it is awake, and that {needed}."
            fault = Finding("error", f"It cannot be reached: {describe(error)}.", fix)
    unchecked = Finding("error", "Its machine is out of reach.", "`gateway machines` says why.")
    return MachineReport([fault], {agent: [unchecked] for agent in agents})


async def _check_host(there: Config, host: RemoteClient) -> list[Finding]:
    info = there.machine
    assert info
    way = "ssh" if there.machines[info.name].ssh else "the broker"
    findings = [
        Finding("ok", f"It answers through {way}: {info.platform}, version {info.version}.")
    ]
    if info.version != version():
        text = f"It has version {info.version}, and this gateway {version()}."
        findings.append(Finding("warning", text, "Update the older, with `gateway update` there."))
    if await host.can_upgrade():
        fix = "A running gateway upgrades it. If this lasts, see `gateway logs`."
        findings.append(Finding("warning", "Its host is older than the code there.", fix))
    return findings


async def _findings(there: Config, host: RemoteClient, agent: str) -> list[Finding]:
    """That machine's variables are secrets of which the gateway's config knows nothing."""
    (redact := Redactor()).add(there.sensitive)
    found = await run_check(_check_agent(there, host, agent), f"See to [agents.{agent}].")
    return [replace(f, text=redact(f.text), fix=redact(f.fix)) for f in found]


async def _check_agent(there: Config, host: RemoteClient, agent: str) -> Sequence[Finding]:
    backend, launch = plain_launch(there, agent)
    folder = launch.agent.workspace
    if not (found := await Workspace(folder, {}, host).stat()) or found.kind != "folder":
        fix = f"Make it there, or change `workspace` under [agents.{agent}]."
        return [Finding("error", f"Its workspace {folder} is no folder there.", fix)]
    if launch.agent.confine:
        return await check_on_machine(there, host, agent)
    return await backend.check(replace(launch, link=host))
