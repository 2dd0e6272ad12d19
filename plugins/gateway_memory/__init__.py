"""Markdown notes that outlast a conversation: each agent's own, and some that all share."""

from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from gateway.api import Extension, Finding, Gateway, PluginSettings, hookimpl, unknown_name
from gateway_memory.settings import MemorySettings

if TYPE_CHECKING:
    import click

_MIGRATIONS = (
    """
    CREATE TABLE memory_consolidations (
        id TEXT PRIMARY KEY,
        agent TEXT NOT NULL,
        started_at REAL NOT NULL,
        night TEXT,
        dry_run INTEGER NOT NULL,
        state TEXT NOT NULL,
        session TEXT,
        changes TEXT NOT NULL,
        read TEXT NOT NULL,
        refused INTEGER NOT NULL,
        chats_left_out INTEGER NOT NULL,
        answer TEXT NOT NULL,
        reason TEXT NOT NULL,
        left_alone TEXT NOT NULL,
        told INTEGER NOT NULL,
        UNIQUE (night, agent)
    );
    """,
)


@hookimpl
def register_settings() -> type[PluginSettings]:
    return MemorySettings


@hookimpl
def register_migrations() -> tuple[str, ...]:
    return _MIGRATIONS


@hookimpl
def register_extension(gateway: Gateway, settings: MemorySettings) -> Extension:
    from gateway_memory.extension import Memory

    return Memory(gateway, settings)


@hookimpl
def register_checks(
    settings: MemorySettings, agents: Collection[str], channels: Collection[str]
) -> Iterator[Finding]:
    table = settings.consolidation
    named = [(agent, "agent", agents) for agent in table.agents or ()]
    named += [(group.partition(":")[0], "channel", channels) for group in table.groups]
    for name, kind, known in named:
        if name not in known:
            problem = f"{name}: {unknown_name(kind, name, known)}"
            yield Finding("error", problem, "Correct that under [plugins.memory.consolidation].")


@hookimpl
def register_cli() -> "list[click.Command]":
    from gateway_memory.cli import memory

    return [memory]
