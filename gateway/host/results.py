"""What the host's operations return."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

Cause = Literal["exited", "stopped", "shutdown", "lost"]
ServiceState = Literal["starting", "running", "ready", "restarting", "stopping", "exited", "failed"]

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
    #: When the child last wrote anything, if this host knows. That may be after `end`.
    written_at: float | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class LaunchInfo:
    id: str
    pid: int
    alive: bool


@dataclass(frozen=True, slots=True)
class CompletedProcess:
    """A finished one-off command. `code` is negative for a signal, and None if unknown."""

    code: int | None
    stdout: str
    stderr: str
    timed_out: bool


@dataclass(frozen=True, kw_only=True)
class ServiceStatus:
    """How a service is doing. Times are Unix times."""

    name: str  #: Unique within its workspace.
    workspace: str  #: A folder's real path, or any other string that groups services.
    id: str  #: New for each start, and kept by a restart.
    state: ServiceState  #: "exited" and "failed" are final.
    pid: int | None  #: None between runs, and after the last.
    owner: Mapping[str, Any] | None  #: As given by whoever last started or restarted it.
    created_at: float  #: When it was first started.
    started_at: float | None  #: When its latest run began.
    ready_at: float | None  #: When that run became ready.
    exited_at: float | None  #: When that run ended.
    exit_code: int | None  #: None after a signal, or if it could not be known.
    reason: str | None  #: Why it ended, in words.
    restarts: int  #: Those that were asked for, and those of its restart policy.
    ready_match: str | None  #: What its readiness pattern matched.
    unmet: Sequence[str]  #: Which of "log" and "port" have yet to pass.
    output_bytes: int  #: Since the last start or restart.
    persist: bool  #: Whether it runs on while no gateway does.
    detached: bool  #: Whether it outlives the host too.
    #: Where it runs, and where its `workspace` and `pid` are. None is the gateway's own machine.
    machine: str | None = None

    @property
    def live(self) -> bool:
        """Whether it has yet to end for good."""
        return self.state not in ("exited", "failed")

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        """Read the JSON of a status. Keys that it does not know are ignored."""
        data = {"machine": None, **data}
        return cls(**{field.name: data[field.name] for field in dataclasses.fields(cls)})
