"""Long-running commands that the host owns, and that wake the agent when they end."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gateway.api import Extension, Gateway, hookimpl

if TYPE_CHECKING:
    import click


@hookimpl
def register_extension(gateway: Gateway) -> Extension:
    from gateway_services.extension import Services

    return Services(gateway)


@hookimpl
def register_cli() -> list[click.Command]:
    from gateway_services.cli import services

    return [services]
