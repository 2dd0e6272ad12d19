"""Failures that only a client sees, and how it raises again those that the host reports."""

from gateway.host.errors import HostError, SpawnFailed, StaleController, UnknownLaunch


class HostUnavailable(HostError):
    """No host could be reached, or it did not answer."""

    code = "unavailable"


class ConnectionLost(HostUnavailable):
    """The request may or may not have reached the host."""

    code = "connection_lost"

    def __init__(self, op: str) -> None:
        super().__init__(f"the connection to the host was lost during `{op}`")


class Unreachable(HostUnavailable):
    """The request has not been sent to the other machine."""

    code = "unreachable"

    def __init__(self, machine: str, *, forgotten: bool = False) -> None:
        why = "has been given up" if forgotten else "is out of reach"
        unplaced = "this session has no machine yet: a message gives it one that is in reach"
        super().__init__(f"the machine {machine} {why}" if machine else unplaced)


class NoSandbox(UnknownLaunch):
    """A sandbox does not run and cannot be built, so none of its launches is left."""

    code = "no_sandbox"


def error_for(code: str, message: str) -> HostError:
    """Rebuild the exception behind an error reply."""
    kinds = {kind.code: kind for kind in (UnknownLaunch, SpawnFailed, StaleController)}
    return kinds.get(code, HostError)(message, code)
