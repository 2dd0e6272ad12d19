"""Builds the sandboxes of confined agents, with @anthropic-ai/sandbox-runtime."""

from typing import TYPE_CHECKING

from gateway.api import Extension, Gateway, SandboxRuntime, hookimpl
from gateway_confine.instructions import Instructions
from gateway_confine.runtime import Srt

if TYPE_CHECKING:
    import click


@hookimpl
def register_sandbox_runtime() -> SandboxRuntime:
    return Srt()


@hookimpl
def register_extension(gateway: Gateway) -> Extension:
    return Instructions(gateway)


@hookimpl
def register_cli() -> "list[click.Command]":
    from gateway_confine.cli import confine

    return [confine]
