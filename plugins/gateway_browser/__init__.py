"""Headless Chromium for agents: the `browser` tool and /browser."""

from collections.abc import Iterable

from gateway.api import Extension, Finding, Gateway, PluginSettings, hookimpl
from gateway_browser.settings import BrowserSettings


@hookimpl
def register_settings() -> type[PluginSettings]:
    return BrowserSettings


@hookimpl
def register_extension(gateway: Gateway, settings: BrowserSettings) -> Extension:
    from gateway_browser.extension import BrowserExtension

    return BrowserExtension(gateway, settings)


@hookimpl
def register_checks(settings: BrowserSettings) -> Iterable[Finding]:
    from gateway_browser.requirements import check

    return [check(settings)]
