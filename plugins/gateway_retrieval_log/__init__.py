"""A log of the notes that agents retrieve, and the clean-up that marks unused ones as stale."""

from typing import TYPE_CHECKING

from gateway.api import Extension, Gateway, PluginSettings, hookimpl
from gateway_retrieval_log.settings import RetrievalSettings

if TYPE_CHECKING:
    import click


@hookimpl
def register_settings() -> type[PluginSettings]:
    return RetrievalSettings


@hookimpl
def register_extension(gateway: Gateway, settings: RetrievalSettings) -> Extension:
    from gateway_retrieval_log.extension import RetrievalLog

    return RetrievalLog(gateway, settings)


@hookimpl
def register_cli() -> "list[click.Command]":
    from gateway_retrieval_log.cli import retrievals

    return [retrievals]
