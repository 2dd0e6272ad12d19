"""From plain data to a `Config`, or to every problem with it."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from gateway.base.wording import unknown_name
from gateway.config import origins, reading
from gateway.config.machines import MachineSettings, with_home
from gateway.config.model import API_CHANNEL, Config, Settings
from gateway.config.names import NAME
from gateway.config.problems import ConfigError, Location, Problem
from gateway.config.validation_errors import explain
from gateway.contract.settings import (
    ELSEWHERE,
    AgentSettings,
    ChannelSettings,
    Confinement,
    PluginSettings,
)
from gateway.plugins.loader import Plugins

M = TypeVar("M", bound=BaseModel)

_SECTIONS = ("agents", "channels", "machines", "plugins")


def check(
    path: Path,
    source: dict[str, Any],
    plugins: Plugins,
    *,
    text: str = "",
    need_secrets: bool = True,
    need_workspaces: bool = True,
) -> Config:
    """Without `need_secrets`, a table that uses an unset variable is left out."""
    unset: list[Problem] = []
    data = reading.expand(source, (), reading.variables(path), unset)
    checker = _Checker(path, data, plugins, need_workspaces)
    config = checker.run(source)
    # A value that could not be filled in is reported once, as that.
    explained = {problem.at for problem in unset}
    problems = [problem for problem in checker.problems if problem.at not in explained]
    problems += [p for p in unset if need_secrets or p.at == ("state_dir",)]
    if problems:
        raise ConfigError(path, [origins.traced(p, path, source) for p in problems], text)
    return config


def _core_model() -> type[Settings]:
    """pydantic-settings takes 2 MB, so it is loaded only if a variable may override a key."""
    prefixes = tuple(f"GATEWAY_{key.upper()}" for key in Settings.model_fields)
    if not any(name.upper().startswith(prefixes) for name in os.environ):
        return Settings
    from gateway.config.overrides import OverriddenSettings

    return OverriddenSettings


class _Checker:
    def __init__(self, path: Path, data: dict[str, Any], plugins: Plugins, on_disk: bool) -> None:
        self.problems: list[Problem] = []
        self._path, self._data, self._plugins, self._on_disk = path, data, plugins, on_disk
        self._plugin_tables = dict(self._tables("plugins"))
        off = {name for name, table in self._plugin_tables.items() if table.get("enabled") is False}
        self._loaded = plugins.load(but=off)
        self._backends = {n: b for p in self._loaded for n, b in p.backends.items()}
        self._channel_types = {n: t for p in self._loaded for n, t in p.channel_types.items()}

    def run(self, source: dict[str, Any]) -> Config:
        settings = self._core()
        agents = {name: self._agent(name, table) for name, table in self._tables("agents")}
        if not agents:
            self._note(("agents",), "no agent is configured: add a table such as [agents.main]")
        tables = self._tables("channels")
        channels = {name: self._channel(name, table, list(agents)) for name, table in tables}
        self._check_distinct_bots(channels)
        for name, key in settings.http.keys.items() if settings.http else ():
            for agent in set(key.agents) - set(agents):
                self._note(("http", "keys", name, "agents"), unknown_name("agent", agent, agents))
        for name, each in agents.items():
            for agent in set(each.delegates if each else ()) - set(agents):
                self._note(("agents", name, "delegates"), unknown_name("agent", agent, agents))
        machines = self._machines(settings, agents)
        config = Config(
            webhooks=settings.webhooks,
            fleet=settings.fleet,
            machines=machines,
            path=self._path,
            source=source,
            state_dir=self._absolute(settings.state_dir),
            sessions=settings.sessions,
            limits=settings.limits,
            http=settings.http,
            agents={name: agent for name, agent in agents.items() if agent},
            channels={name: channel for name, channel in channels.items() if channel},
            plugins=self._plugin_settings(),
            backends=self._backends,
            channel_types=self._channel_types,
            sandbox_runtimes={p.name: p.sandbox_runtime for p in self._loaded if p.sandbox_runtime},
        )
        shared = config.http and config.http.port == config.webhooks.port
        if shared and any(map(config.takes_webhooks, config.channels)):
            why = "[http] has this port too, and the API must not face the internet"
            self._note(("webhooks", "port"), why)
        return config

    def _core(self) -> Settings:
        known = [*Settings.model_fields, *_SECTIONS]
        for key in self._data.keys() - known:
            self.problems.append(Problem((key,), unknown_name("key", key, known), of_value=False))
        values = {key: self._data[key] for key in self._data.keys() & Settings.model_fields}
        try:
            return _core_model()(**values)
        except ValidationError as error:
            self.problems += explain(error, Settings, ())
        except ValueError as error:  # From pydantic-settings.
            self._note((), f"a GATEWAY_ variable in the environment is wrong: {error}")
        return Settings.model_construct()

    def _agent(self, name: str, table: dict[str, Any]) -> AgentSettings | None:
        at = ("agents", name)
        backend = self._backends.get(str(table.get("backend")))
        if not backend and "backend" in table:
            self._note((*at, "backend"), self._missing("backend", table["backend"], self._backends))
            return None
        model = backend.settings if backend else AgentSettings
        agent = self._validate(model, table, at, ELSEWHERE if "machine" in table else None)
        if not agent:
            return None
        if backend and agent.permissions == "auto" and not backend.auto_mode:
            why = f"the backend {backend.name} has no auto mode. The nearest is accept-edits"
            self._note((*at, "permissions"), why)
        return agent if agent.machine else self._with_own_folders(with_home(agent, Path.home()), at)

    def _with_own_folders(self, agent: AgentSettings, at: Location) -> AgentSettings:
        projects = {
            project: self._folder(folder, (*at, "projects", project))
            for project, folder in agent.projects.items()
        }
        workspace = self._folder(agent.workspace, (*at, "workspace"))
        roots = tuple(self._folder(root, (*at, "project_roots")) for root in agent.project_roots)
        folders = {"workspace": workspace, "projects": projects, "project_roots": roots}
        confine = agent.confine and self._with_absolute_paths(agent.confine)
        return agent.model_copy(update={**folders, "confine": confine})

    def _with_absolute_paths(self, confine: Confinement) -> Confinement:
        read, write = (tuple(map(self._absolute, paths)) for paths in (confine.read, confine.write))
        return confine.model_copy(update={"read": read, "write": write})

    def _machines(
        self, settings: Settings, agents: dict[str, AgentSettings | None]
    ) -> dict[str, MachineSettings]:
        tables = dict(self._tables("machines"))
        found = {n: self._validate(MachineSettings, t, ("machines", n)) for n, t in tables.items()}
        machines = {name: machine for name, machine in found.items() if machine}
        for name, machine in machines.items():
            if not (machine.ssh or settings.fleet or "fleet" in self._data):
                self._note(("machines", name), "give it `ssh`, or add a [fleet] with a broker")
            if taken := tables.keys() & machine.labels:
                self._note(("machines", name, "labels"), f"{min(taken)} is a machine's name")
        known = [*tables, *(label for machine in machines.values() for label in machine.labels)]
        for name, agent in agents.items():
            if agent and agent.machine is not None and agent.machine not in known:
                why = unknown_name("machine or label", agent.machine, dict.fromkeys(known))
                if not known:
                    why = f"no machine is configured: add a table [machines.{agent.machine}]"
                self._note(("agents", name, "machine"), why)
        return machines

    def _channel(
        self, name: str, table: dict[str, Any], agents: list[str]
    ) -> ChannelSettings | None:
        at = ("channels", name)
        table = {"type": name} | table
        if name == API_CHANNEL:
            self._note(at, "this name is kept for chats that come in over HTTP")
        kind = self._channel_types.get(str(table["type"]))
        if not kind:
            self._note((*at, "type"), self._missing("type", table["type"], self._channel_types))
            return None
        channel = self._validate(kind.settings, table, at)
        if channel and channel.agent is None and len(agents) > 1:
            self._note((*at, "agent"), f"say which agent it serves: {', '.join(agents)}")
        elif channel and channel.agent is not None and channel.agent not in agents:
            self._note((*at, "agent"), unknown_name("agent", channel.agent, agents))
        return channel

    def _check_distinct_bots(self, channels: dict[str, ChannelSettings | None]) -> None:
        first_user: dict[object, str] = {}
        for name, channel in channels.items():
            token = getattr(channel, "token", None)
            if token and (other := first_user.setdefault(token, name)) != name:
                self._note(("channels", name, "token"), f"channel {other} has the same token")

    def _plugin_settings(self) -> dict[str, PluginSettings]:
        for name in self._plugin_tables.keys() - self._plugins.installed:
            self._note(("plugins", name), unknown_name("plugin", name, self._plugins.installed))
        found = {
            p.name: self._validate(
                p.settings, self._plugin_tables.get(p.name, {}), ("plugins", p.name)
            )
            for p in self._loaded
        }
        return {name: settings for name, settings in found.items() if settings and settings.enabled}

    def _tables(self, section: str) -> Iterator[tuple[str, dict[str, Any]]]:
        tables = self._data.get(section, {})
        if not isinstance(tables, dict):
            self._note((section,), f"expected tables such as [{section}.NAME]")
            return
        for name, table in tables.items():
            if not isinstance(table, dict):
                self._note((section, name), f"expected a table: keys go under [{section}.NAME]")
            elif not NAME.fullmatch(name):
                self._note((section, name), "a name is up to 48 letters, digits, - and _")
            else:
                yield name, table

    def _validate(
        self, model: type[M], table: dict[str, Any], at: Location, context: str | None = None
    ) -> M | None:
        try:
            return model.model_validate(table, context=context)
        except ValidationError as error:
            self.problems += explain(error, model, at)
            return None

    def _missing(self, kind: str, name: object, known: dict[str, Any]) -> str:
        if plugin := self._plugins.installed.get(str(name)):
            if plugin.error:
                return f"the plugin {name} failed to load: {plugin.error}"
            if plugin not in self._loaded:
                return f"the plugin {name} is switched off under [plugins.{name}]"
        return unknown_name(kind, str(name), known)

    def _absolute(self, path: Path) -> Path:
        return self._path.parent / path

    def _folder(self, path: Path, at: Location) -> Path:
        path = self._absolute(path)
        try:
            if self._on_disk and not path.is_dir():
                self._note(at, f"there is no folder {path}")
        except OSError as error:
            self._note(at, f"the folder cannot be used: {error.strerror}")
        return path

    def _note(self, at: Location, text: str) -> None:
        self.problems.append(Problem(at, text))
