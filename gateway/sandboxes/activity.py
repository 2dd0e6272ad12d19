"""Asking the host in a sandbox what goes on there. Any of these may raise one of `NO_ANSWER`."""

import errno
import os

from gateway.host.results import ServiceStatus
from gateway.hosts.client import HostError
from gateway.hosts.sandboxed import SandboxClient

#: That host is gone or frozen, or its reply is malformed.
NO_ANSWER = (HostError, TimeoutError, LookupError, TypeError, ValueError)
_SYSTEM_ERRORS = frozenset(map(os.strerror, errno.errorcode))


async def is_busy(inside: SandboxClient) -> bool:
    return bool(
        any(launch.alive for launch in await inside.launches())
        or await live_services(inside)
        or (await inside.request("ping"))["commands"]  # An earlier gateway may have begun one.
        or (await inside.request("service.completions"))["completions"]
    )


async def live_services(inside: SandboxClient) -> int:
    listed = (await inside.request("service.list"))["services"]
    return sum(ServiceStatus.from_json(status).live for status in listed)


async def spool_errors(inside: SandboxClient, sandbox: str) -> dict[str, str]:
    """People are shown these, so only the system's own words count, for this sandbox's launches."""
    return {
        launch: error
        for launch, error in (await inside.spool_errors()).items()
        if str(launch).startswith(f"{sandbox}/") and error in _SYSTEM_ERRORS
    }
