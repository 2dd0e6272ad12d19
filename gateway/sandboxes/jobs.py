"""What `worker.py` is asked to do on another machine, and the part of the config that it gets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from gateway.config.machines import MachineInfo
from gateway.config.model import Config
from gateway.contract.settings import AgentSettings
from gateway.sandboxes.plan import Plan

Op = Literal["build", "check", "clear", "program"]


@dataclass(frozen=True, kw_only=True)
class Job:
    """The machine may have another version, so fields are only added, here and in `Plan`."""

    op: Op
    machine: MachineInfo
    plan: Plan
    agents: Mapping[str, dict[str, Any]] = field(default_factory=dict, repr=False)  #: Tables.
    runtimes: Sequence[str] = ()  #: The plugins that build sandboxes, and are switched on.
    with_host_files: bool = False
    recorded: Sequence[str] = ()  #: The sandboxes whose files stay, however old they are.


def with_agents(op: Op, config: Config, plan: Plan) -> Job:
    """The machine learns nothing of agents that cannot run on it, nor of the rest of the config."""
    machine = machine_of(config)
    wanted = {plan.agent, *config.agents_on(machine.name)}
    tables = {name: _table(agent) for name, agent in config.agents_here.items() if name in wanted}
    return Job(
        op=op, machine=machine, plan=plan, agents=tables, runtimes=[*config.sandbox_runtimes]
    )


def machine_of(config: Config) -> MachineInfo:
    assert config.machine
    return replace(config.machine, environment={})


def _table(agent: AgentSettings) -> dict[str, Any]:
    """As it could be written. A `SecretStr` becomes asterisks."""
    table = agent.model_dump(
        mode="json", by_alias=True, exclude={"instructions"}, exclude_defaults=True
    )
    if agent.confine and agent.confine.memory:
        table["confine"]["memory"] = f"{agent.confine.memory / 2**20}M"
    return table
