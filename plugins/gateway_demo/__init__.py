"""`gateway demo`: the real gateway and the real Claude Code, on a scripted model."""

from typing import TYPE_CHECKING

from gateway.api import hookimpl

if TYPE_CHECKING:
    import click


@hookimpl
def register_cli() -> list["click.Command"]:
    from gateway_demo.command import demo

    return [demo]
