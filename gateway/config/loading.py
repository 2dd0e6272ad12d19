"""Getting a `Config`: from the file, from its last good copy, or with no file at all."""

import contextlib
from pathlib import Path
from typing import Any

from gateway.config import last_good, reading
from gateway.config.checking import check
from gateway.config.model import Config
from gateway.config.problems import ConfigError, Problem
from gateway.config.source import Source
from gateway.plugins.loader import Plugins


def load(source: Source, plugins: Plugins, *, strict: bool = True) -> Config:
    """`strict` is for serving. A command that only talks to the gateway needs no secrets."""
    if source.is_absent:
        return check(source.path, _starter(source.path, plugins), plugins)
    text = reading.read_text(source.path)
    data = reading.parse(source.path, text)
    return check(source.path, data, plugins, text=text, need_secrets=strict, need_workspaces=strict)


def load_or_fall_back(
    source: Source, plugins: Plugins, *, strict: bool = True
) -> tuple[Config, ConfigError | None]:
    """The settings, and the file's error if they are the last good ones instead."""
    try:
        return load(source, plugins, strict=strict), None
    except ConfigError as error:
        broken = ""
        with contextlib.suppress(ConfigError):
            broken = reading.read_text(source.path)
        if copy := last_good.recall(source.path, broken):
            with contextlib.suppress(ConfigError):
                config = check(
                    source.path, copy, plugins, need_secrets=strict, need_workspaces=False
                )
                return config, error
        raise


def last_served(config: Config, plugins: Plugins) -> Config:
    """The settings that the previous gateway had, or `config` itself if they are not known."""
    source = last_good.source(config.path)
    if source and source != config.source:
        with contextlib.suppress(ConfigError):
            return check(config.path, source, plugins, need_workspaces=False)
    return config


def _starter(path: Path, plugins: Plugins) -> dict[str, Any]:
    """The default agent in the current folder, on each platform whose token is set."""
    loaded, variables = plugins.load(), reading.variables(path)
    backend = next((b.name for p in loaded for b in p.backends.values() if b.default), None)
    if not backend:
        raise ConfigError(path, [Problem((), "there is no such file: run `gateway init`")])
    kinds = [kind for plugin in loaded for kind in plugin.channel_types.values()]
    channels: dict[str, Any] = {
        kind.name: {"token": f"${{{kind.token_variable}}}"}
        for kind in kinds
        if variables.get(kind.token_variable or "", "").strip()
    }
    return {
        "agents": {"main": {"backend": backend, "workspace": str(Path.cwd())}},
        "channels": channels or {kind.name: {} for kind in kinds if kind.fallback},
    }
