"""Failures, as the host raises them and as its client raises them again."""

from collections.abc import Iterable


class HostError(Exception):
    """A request failed. `code` is for programs, the message for people."""

    code = "error"

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        if code is not None:
            self.code = code


class UnknownLaunch(HostError):
    """The launch was never spawned, or has been forgotten."""

    code = "unknown_launch"


class SpawnFailed(HostError):
    """No process was started."""

    code = "spawn_failed"


class StaleController(HostError):
    """A newer gateway has taken control of the host."""

    code = "stale_controller"


def displaced() -> StaleController:
    return StaleController("a newer gateway has taken control of the host")


def survivors_error(pids: Iterable[int]) -> HostError:
    return HostError(f"still running after SIGKILL: pid {', '.join(map(str, pids))}", "survivors")
