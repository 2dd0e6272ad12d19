"""Any agent that speaks the Agent Client Protocol, as a backend."""

from collections.abc import Iterable

from gateway.api import Backend, hookimpl


@hookimpl
def register_backends() -> Iterable[Backend]:
    from gateway_acp.backend import AcpBackend

    return [AcpBackend()]
