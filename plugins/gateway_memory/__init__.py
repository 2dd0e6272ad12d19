"""Markdown notes that outlast a conversation: each agent's own, and some that all share."""

from typing import TYPE_CHECKING

from pydantic import Field

from gateway.api import Extension, Gateway, PluginSettings, hookimpl

if TYPE_CHECKING:
    import click


class MemorySettings(PluginSettings):
    #: Characters in each core note. Both have to fit in one argument of an agent's command line.
    core_budget: int = Field(4000, ge=1, le=12_000)


@hookimpl
def register_settings() -> type[PluginSettings]:
    return MemorySettings


@hookimpl
def register_extension(gateway: Gateway, settings: MemorySettings) -> Extension:
    from gateway_memory.extension import Memory

    return Memory(gateway, settings.core_budget)


@hookimpl
def register_cli() -> "list[click.Command]":
    from gateway_memory.cli import memory

    return [memory]
