"""The model providers in Codex's own config file."""

import tomllib
from typing import Any

from gateway.api import Launch
from gateway_codex.installation import home

_CONFIG_LIMIT = 2**22
_DEFAULT = "openai"


async def selected(launch: Launch) -> tuple[str, dict[str, Any]]:
    """The provider's name, and its table."""
    name, tables = await _read(launch)
    return name, tables.get(name, {})


async def variables(launch: Launch) -> list[str]:
    """Those that any provider reads, since a profile or an argument may select another."""
    names = []
    for table in (await _read(launch))[1].values():
        names.append(table.get("env_key"))
        if isinstance(headers := table.get("env_http_headers"), dict):
            names += headers.values()
    return [name for name in names if isinstance(name, str)]


async def _read(launch: Launch) -> tuple[str, dict[str, dict[str, Any]]]:
    try:
        data = await launch.workspace.read(home(launch) / "config.toml", limit=_CONFIG_LIMIT)
        config = tomllib.loads(data.decode())
        tables = {name: dict(table) for name, table in config.get("model_providers", {}).items()}
        return str(config.get("model_provider", _DEFAULT)), tables
    except (OSError, AttributeError, TypeError, ValueError):
        return _DEFAULT, {}
