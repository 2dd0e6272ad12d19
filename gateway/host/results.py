"""What the host's operations return."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

Cause = Literal["exited", "stopped", "shutdown", "lost"]

#: How much of each output of a one-off command is kept, from its end.
MAX_OUTPUT = 1 << 20


@dataclass(frozen=True, slots=True)
class HostInfo:
    pid: int
    protocol: int
    build: str


@dataclass(frozen=True, slots=True)
class Exit:
    """How a launch ended. With neither `code` nor `signal`, nobody saw its root exit."""

    code: int | None
    signal: int | None
    stderr: str
    cause: Cause
    survivors: tuple[int, ...] = ()

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        return cls(
            fields["code"],
            fields["signal"],
            fields["stderr"],
            fields["cause"],
            tuple(fields["survivors"]),
        )


@dataclass(frozen=True, slots=True)
class Output:
    """A stretch of stdout that stops at offset `end`. `exit` is set once nothing can follow."""

    data: bytes
    end: int
    exit: Exit | None


@dataclass(frozen=True, slots=True)
class LaunchInfo:
    id: str
    pid: int
    alive: bool


@dataclass(frozen=True, slots=True)
class Completed:
    """A finished one-off command. `code` is negative for a signal, and None if unknown."""

    code: int | None
    stdout: str
    stderr: str
    timed_out: bool
