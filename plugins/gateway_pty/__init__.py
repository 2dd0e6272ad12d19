"""Any interactive terminal program as a backend: the chat types, and gets the screen."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gateway.api import Backend, Extension, Gateway, hookimpl

if TYPE_CHECKING:
    import click


@hookimpl
def register_backends() -> list[Backend]:
    from gateway_pty.backend import PtyBackend

    return [PtyBackend()]


@hookimpl
def register_extension(gateway: Gateway) -> Extension:
    from gateway_pty.commands import TerminalCommands

    return TerminalCommands(gateway)


@hookimpl
def register_cli() -> list[click.Command]:
    from gateway_pty.cli import pty

    return [pty]
