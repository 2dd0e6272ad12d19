"""Prompts that reach a chat's agent later: once, or by a cron expression."""

from typing import TYPE_CHECKING

from gateway.api import Extension, Gateway, PluginSettings, TimeZoneName, hookimpl

if TYPE_CHECKING:
    import click

_MIGRATIONS = (
    """
    CREATE TABLE schedules (
        id TEXT PRIMARY KEY,
        channel TEXT NOT NULL,
        chat TEXT NOT NULL,
        prompt TEXT NOT NULL,
        cron TEXT,
        timezone TEXT NOT NULL,
        heartbeat INTEGER NOT NULL,
        owner TEXT,
        next_at REAL NOT NULL,
        planned_at REAL NOT NULL
    );
    CREATE INDEX schedules_by_time ON schedules (next_at);
    """,
    """
    ALTER TABLE schedules ADD COLUMN project TEXT;
    ALTER TABLE schedules ADD COLUMN workspace TEXT;
    ALTER TABLE schedules ADD COLUMN agent TEXT;
    """,
    "ALTER TABLE schedules ADD COLUMN machine TEXT;",
)


class ScheduleSettings(PluginSettings):
    timezone: TimeZoneName | None = None


@hookimpl
def register_settings() -> type[PluginSettings]:
    return ScheduleSettings


@hookimpl
def register_migrations() -> tuple[str, ...]:
    return _MIGRATIONS


@hookimpl
def register_extension(gateway: Gateway, settings: ScheduleSettings) -> Extension:
    from gateway_schedules.extension import Schedules

    return Schedules(gateway, settings.timezone)


@hookimpl
def register_cli() -> "list[click.Command]":
    from gateway_schedules.cli import schedules

    return [schedules]
