"""What follows when a service's process ends by itself."""

import signal

from gateway.base.backoff import backoff

_HEALTHY_RUN = 30.0
_MAX_DELAY = 30.0
_SHELL_EXIT_CODES = {126: "the program could not be run", 127: "a program was not found"}


def relaunches(restart: str, exit_code: int | None) -> bool:
    """An end with no code, as that of an adopted process, may have been a failure."""
    return restart == "always" or (restart == "on-failure" and exit_code != 0)


class RelaunchDelays:
    """The seconds before each relaunch: growing after quick exits, and 1 after a healthy run."""

    def __init__(self, upcoming: float = 2.0) -> None:
        self.upcoming = upcoming

    def after(self, ran_for: float) -> float:
        delays = backoff(1.0 if ran_for >= _HEALTHY_RUN else self.upcoming, _MAX_DELAY)
        delay, self.upcoming = next(delays), next(delays)
        return delay


def explain(status: int | None) -> str:
    """`status` is an exit code, or a signal negated."""
    if status is None:
        return "ended; its exit code is unknown"
    if status < 0:
        return f"killed by signal {-status} ({signal.strsignal(-status)})"
    hint = f": {_SHELL_EXIT_CODES[status]}" if status in _SHELL_EXIT_CODES else ""
    return f"exited with code {status}{hint}"
