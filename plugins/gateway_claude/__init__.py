"""Claude Code as a backend."""

from collections.abc import Iterable

from gateway.api import Backend, hookimpl


@hookimpl
def register_backends() -> Iterable[Backend]:
    from gateway_claude.backend import ClaudeBackend

    return [ClaudeBackend()]
