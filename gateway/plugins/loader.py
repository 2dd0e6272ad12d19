"""Finding and loading plugins. The bundled ones are found by entry point, like any other."""

import logging
from collections.abc import Container
from dataclasses import dataclass, field
from importlib.metadata import EntryPoint, entry_points
from typing import Any

import pluggy

from gateway.base.tasks import describe
from gateway.contract import hookspecs
from gateway.contract.backend import Backend
from gateway.contract.channel import ChannelType
from gateway.contract.sandbox import SandboxRuntime
from gateway.contract.settings import PluginSettings

log = logging.getLogger(__name__)


@dataclass
class Plugin:
    entry_point: EntryPoint
    module: object | None = None
    #: The latest error of each activity, such as a hook, that has not worked since.
    failures: dict[str, str] = field(default_factory=dict)
    settings: type[PluginSettings] = PluginSettings
    channel_types: dict[str, ChannelType] = field(default_factory=dict)
    backends: dict[str, Backend] = field(default_factory=dict)
    sandbox_runtime: SandboxRuntime | None = None

    @property
    def name(self) -> str:
        return self.entry_point.name

    @property
    def error(self) -> str | None:
        """Why the plugin counts as failing, if it does."""
        return next(reversed(self.failures.values()), None)

    def failed(self, error: BaseException, activity: str = "load") -> None:
        self.failures[activity] = text = f"{type(error).__name__}: {describe(error)}"
        log.error("plugin %s failed: %s", self.name, text, exc_info=error)

    def succeeded(self, activity: str) -> None:
        if self.failures.pop(activity, None):
            log.info("plugin %s has recovered", self.name)


class Plugins:
    def __init__(self) -> None:
        self._manager = pluggy.PluginManager("gateway")
        self._manager.add_hookspecs(hookspecs)
        found = sorted(entry_points(group="gateway"), key=lambda entry: entry.name)
        self.installed = {entry.name: Plugin(entry) for entry in found}

    def load(self, *, but: Container[str] = ()) -> list[Plugin]:
        """The plugins that work. One that is left out is not even imported."""
        wanted = [plugin for plugin in self.installed.values() if plugin.name not in but]
        for plugin in wanted:
            if not (plugin.module or plugin.error):
                self._load(plugin)
        return [plugin for plugin in wanted if plugin.module]

    def call(self, plugin: Plugin, hook: str, **arguments: Any) -> Any:
        """One plugin's answer to a `register_*` hook, or None."""
        others = self._manager.get_plugins() - {plugin.module}
        return next(iter(self._manager.subset_hook_caller(hook, others)(**arguments)), None)

    def errors(self) -> dict[str, str]:
        return {name: plugin.error for name, plugin in self.installed.items() if plugin.error}

    def backend(self, name: str) -> Backend | None:
        return next((p.backends[name] for p in self.installed.values() if name in p.backends), None)

    def _load(self, plugin: Plugin) -> None:
        try:
            plugin.module = plugin.entry_point.load()
            self._manager.register(plugin.module, plugin.name)
            self._manager.check_pending()
            channel_types = {t.name: t for t in self.call(plugin, "register_channels") or ()}
            backends = {b.name: b for b in self.call(plugin, "register_backends") or ()}
            for other in self.installed.values():
                if taken := (other.channel_types.keys() & channel_types) | (
                    other.backends.keys() & backends
                ):
                    raise ValueError(f"the plugin {other.name} already provides {min(taken)}")
            plugin.settings = self.call(plugin, "register_settings") or PluginSettings
            plugin.sandbox_runtime = self.call(plugin, "register_sandbox_runtime")
            plugin.channel_types, plugin.backends = channel_types, backends
        except (Exception, SystemExit) as error:
            plugin.failed(error)
            plugin.module = None
            if self._manager.has_plugin(plugin.name):
                self._manager.unregister(name=plugin.name)
