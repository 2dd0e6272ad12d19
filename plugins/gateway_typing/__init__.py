"""Typing indicators, and the sentinel files that mirror them for other programs."""

from gateway.api import Extension, Gateway, hookimpl


@hookimpl
def register_extension(gateway: Gateway) -> Extension:
    from gateway_typing.indicator import Typing

    return Typing(gateway)
