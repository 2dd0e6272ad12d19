"""The settings, once they have been checked."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field, PositiveInt, SecretStr

from gateway.base import proxies
from gateway.config import confined, places
from gateway.config.machines import FleetSettings, MachineInfo, MachineSettings, with_home
from gateway.contract.backend import Backend
from gateway.contract.channel import ChannelType
from gateway.contract.sandbox import SandboxRuntime
from gateway.contract.settings import (
    AgentSettings,
    BaseUrl,
    ChannelSettings,
    Duration,
    PluginSettings,
    Table,
    UserPath,
)
from gateway.contract.views import Address

#: The channel of chats that come in over HTTP.
API_CHANNEL = "api"
#: In the name of an API chat that is the admin's alone. No name that a caller gives can have it.
ADMINS_CHAT = "@"
_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)


def _an_hour_or_more(seconds: float) -> float:
    """A bare 30 would be seconds, and what it deletes cannot be had back."""
    if seconds < 3600:
        raise ValueError('expected at least an hour, such as "30d"')
    return seconds


class SessionSettings(Table):
    background_grace: Duration = 15 * 60
    background_max: Duration = 4 * 3600
    silence_timeout: Duration = 10 * 60
    idle_timeout: Duration = 30 * 60
    approval_reminder: Duration = 30 * 60
    approval_timeout: Duration = 24 * 3600
    max_live: PositiveInt = 20
    history_retention: Annotated[Duration, AfterValidator(_an_hour_or_more)] | None = None


class LimitSettings(Table):
    messages_per_minute: PositiveInt = 60
    queue: Annotated[int, Field(ge=1, le=100)] = 20
    attachment_mb: PositiveInt = 20
    stale_after: Duration = 3600
    deliver_for: Duration = 24 * 3600


Key = Annotated[SecretStr, Field(min_length=8)]
Port = Annotated[int, Field(ge=1, le=65535)]


class ScopedKey(Table):
    key: Key
    agents: Annotated[tuple[str, ...], Field(min_length=1)]


class HttpSettings(Table):
    host: str = "127.0.0.1"
    port: Port = 8765
    admin_key: Key
    keys: dict[str, ScopedKey] = Field(default_factory=dict)
    requests_per_minute: PositiveInt = 600


class WebhookSettings(Table):
    host: str = "127.0.0.1"
    port: Port = 8766
    public_url: BaseUrl | None = None
    link_lifetime: Duration = 24 * 3600
    requests_per_minute: PositiveInt = 600


class Settings(Table):
    """The core's own keys."""

    state_dir: UserPath = Field(default_factory=places.default_state_dir)
    sessions: SessionSettings = Field(default_factory=SessionSettings)
    limits: LimitSettings = Field(default_factory=LimitSettings)
    http: HttpSettings | None = None
    webhooks: WebhookSettings = Field(default_factory=WebhookSettings)
    fleet: FleetSettings | None = None


@dataclass(frozen=True, kw_only=True)
class Config:
    path: Path
    source: dict[str, Any]  #: As it was written, with no variable expanded.
    state_dir: Path
    sessions: SessionSettings
    limits: LimitSettings
    http: HttpSettings | None
    agents: Mapping[str, AgentSettings]
    channels: Mapping[str, ChannelSettings]
    plugins: Mapping[str, PluginSettings]  #: Those that are enabled.
    backends: Mapping[str, Backend]
    channel_types: Mapping[str, ChannelType]
    sandbox_runtimes: Mapping[str, SandboxRuntime] = field(default_factory=dict)  #: By plugin.
    webhooks: WebhookSettings = field(default_factory=WebhookSettings)
    fleet: FleetSettings | None = None
    machines: Mapping[str, MachineSettings] = field(default_factory=dict)
    machine: MachineInfo | None = None  #: The machine that this is the config `on`, if not ours.
    gateway_state_dir: Path | None = None  #: With `machine`, see `own_state_dir`.

    def on(self, machine: MachineInfo | None) -> "Config":
        """With that machine's state directory, home and environment in place of ours."""
        if not machine:
            return self
        agents = {
            name: with_home(agent, machine.home) if agent.machine else agent
            for name, agent in self.agents.items()
        }
        return replace(
            self,
            machine=machine,
            state_dir=machine.state_dir,
            gateway_state_dir=self.own_state_dir,
            agents=agents,
        )

    @property
    def own_state_dir(self) -> Path:
        """The one on the gateway's own disk, whichever machine this is the config on."""
        return self.gateway_state_dir or self.state_dir

    @property
    def machine_name(self) -> str | None:
        return self.machine.name if self.machine else None

    @property
    def max_live(self) -> int:
        """On the machine that this is the config on."""
        settings = self.machines.get(self.machine_name or "")
        return (settings and settings.max_live) or self.sessions.max_live

    @cached_property
    def agents_here(self) -> Mapping[str, AgentSettings]:
        """On the gateway's own machine, those that name no other. On any other, the rest."""
        return {n: a for n, a in self.agents.items() if bool(a.machine) == bool(self.machine)}

    def machines_of(self, agent: str) -> list[str]:
        """The other machines on which an agent's new session may be placed."""
        wanted = self.agents[agent].machine if agent in self.agents else None
        return [name for name, each in self.machines.items() if wanted in (name, *each.labels)]

    def agents_on(self, machine: str | None) -> dict[str, AgentSettings]:
        """Those whose new sessions may be placed on a machine. None is the gateway's own."""
        return {
            name: agent
            for name, agent in self.agents.items()
            if (machine in self.machines_of(name) if machine else not agent.machine)
        }

    def backend_of(self, agent: str) -> Backend:
        return self.backends[self.agents[agent].backend]

    def is_confined(self, agent: str) -> bool:
        return agent in self.agents and self.agents[agent].confine is not None

    def takes_webhooks(self, channel: str) -> bool:
        return channel in self.channels and self.channel_types[self.channels[channel].type].webhooks

    def agent_of(self, channel: str) -> str:
        settings = self.channels.get(channel)
        return (settings and settings.agent) or next(iter(self.agents))

    @cached_property
    def secrets(self) -> frozenset[str]:
        """The gateway's own secrets."""
        return frozenset(_secrets_in([self.http, self.channels, self.plugins]))

    @cached_property
    def sensitive(self) -> frozenset[str]:
        """What is never shown: our secrets, and those that agents are given."""
        variables = [
            *self._variables.items(),
            *(v for a in self.agents.values() for v in a.env.items()),
        ]
        named = {value for name, value in variables if _SECRET_NAME.search(name)}
        given = {*_secrets_in(self.agents), *proxies.logins(variables)}
        return self.secrets | {v for v in named if len(v) >= 12} | given

    def environment(self, agent: str | None) -> dict[str, str]:
        """A child process's environment: its machine's, less our secrets, plus the agent's."""
        inherited = self._inherited
        settings = self.agents.get(agent or "")
        if agent and settings and settings.confine:
            home, backend = confined.home(self.state_dir, agent), self.backends[settings.backend]
            return confined.environment(inherited, settings, backend, home)
        env = {**inherited, **(settings.env if settings else {})}
        return proxies.exempting_loopback(env) if proxies.names_a_proxy(env) else env

    @cached_property
    def _inherited(self) -> Mapping[str, str]:
        tokens = {kind.token_variable for kind in self.channel_types.values()}
        return {
            name: value
            for name, value in self._variables.items()
            if name not in tokens and not any(secret in value for secret in self.secrets)
        }

    @property
    def _variables(self) -> Mapping[str, str]:
        if not self.machine:
            return os.environ
        return self.machine.environment or {"HOME": str(self.machine.home)}

    @cached_property
    def protected(self) -> tuple[Path, ...]:
        """What agents' file tools are denied, and what is never sent to a chat."""
        if self.machine:
            return (*self.machine.protected, self.state_dir / "private")
        own = ("gateway.db", "gateway.db-wal", "gateway.db-shm", "host", "logs", "private")
        paths = [self.path, places.secrets_file(self.path), places.last_good_dir()]
        paths.append(self.path.with_name("service.env"))
        paths += [self.state_dir / name for name in own]
        return tuple(dict.fromkeys([*paths, *(path.resolve() for path in paths)]))


@dataclass
class LiveConfig:
    """The config in use. A reload replaces `current`, so read it afresh each time."""

    current: Config
    _on_machines: dict[str, "LiveConfig"] = field(default_factory=dict)

    def on(self, machine: str | None) -> "LiveConfig":
        """See `Config.on`. None is the gateway's own machine."""
        if machine is None:
            return self
        if machine not in self._on_machines:
            self._on_machines[machine] = LiveConfig(self.current.on(MachineInfo(name=machine)))
        return self._on_machines[machine]

    def use(self, config: Config) -> None:
        self.current = config
        for live in self._on_machines.values():
            live.current = config.on(live.current.machine)

    def learn(self, machine: MachineInfo) -> None:
        self.on(machine.name).current = self.current.on(machine)


def _secrets_in(value: object) -> Iterator[str]:
    if isinstance(value, SecretStr) and value.get_secret_value().strip():
        yield value.get_secret_value().strip()
    elif isinstance(value, BaseModel):
        yield from _secrets_in(vars(value))
    elif isinstance(value, Mapping):
        yield from _secrets_in(list(value.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _secrets_in(item)


def api_chat(agent: str, name: str) -> Address:
    """An agent's name has no dot, so two agents never share a chat."""
    return Address(API_CHANNEL, f"{agent}.{name}")
