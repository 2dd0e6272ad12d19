"""What follows when a service's process ends by itself."""

import signal

_HEALTHY_RUN = 30.0
_LONGEST_PAUSE = 30.0
_FROM_THE_SHELL = {126: "the program could not be run", 127: "a program was not found"}


def relaunches(restart: str, exit_code: int | None) -> bool:
    """An end with no code, as that of an adopted process, may have been a failure."""
    return restart == "always" or (restart == "on-failure" and exit_code != 0)


def next_pause(previous: float, ran_for: float) -> float:
    """Seconds until the relaunch. `previous` is 1 before the first."""
    return 1.0 if ran_for >= _HEALTHY_RUN else min(2 * previous, _LONGEST_PAUSE)


def explain(status: int | None) -> str:
    """`status` is an exit code, or a signal negated."""
    if status is None:
        return "ended; its exit code is unknown"
    if status < 0:
        return f"killed by signal {-status} ({signal.strsignal(-status)})"
    hint = f": {_FROM_THE_SHELL[status]}" if status in _FROM_THE_SHELL else ""
    return f"exited with code {status}{hint}"
