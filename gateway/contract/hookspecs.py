"""The hooks that a plugin may implement. Each only registers objects, and does no I/O.

An implementation names just the arguments that it needs. One that raises disables its plugin,
which `gateway status` then shows, and spares the rest.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    import click

    from gateway.contract.backend import Backend
    from gateway.contract.channel import ChannelType
    from gateway.contract.checks import Finding
    from gateway.contract.extension import Extension
    from gateway.contract.gateway import Gateway
    from gateway.contract.settings import PluginSettings

hookspec = pluggy.HookspecMarker("gateway")
hookimpl = pluggy.HookimplMarker("gateway")


@hookspec
def register_channels() -> Iterable[ChannelType] | None:
    """Called when the plugin loads. A name that another plugin has taken is an error."""


@hookspec
def register_backends() -> Iterable[Backend] | None:
    """Called when the plugin loads. A name that another plugin has taken is an error."""


@hookspec
def register_settings() -> type[PluginSettings] | None:
    """The model for `[plugins.NAME]`, where NAME is the plugin's entry point."""


@hookspec
def register_migrations() -> Sequence[str] | None:
    """SQL scripts for the plugin's own tables. Each runs once, so only ever append to them."""


@hookspec
def register_extension(gateway: Gateway, settings: PluginSettings) -> Extension | None:
    """Called when the gateway starts, and again when the plugin's settings change."""


@hookspec
def register_cli() -> Iterable[click.Command] | None:
    """Subcommands of `gateway`."""


@hookspec
def register_checks(settings: PluginSettings) -> Iterable[Finding] | None:
    """Called by `gateway doctor`, outside the gateway. This hook alone may do I/O."""
