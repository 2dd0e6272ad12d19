"""Codex as a backend, through `codex app-server`."""

from collections.abc import Iterable

from gateway.api import Backend, hookimpl


@hookimpl
def register_backends() -> Iterable[Backend]:
    from gateway_codex.backend import CodexBackend

    return [CodexBackend()]
