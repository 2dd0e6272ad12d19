"""The timers and bounds that the host's command line can change."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Limits:
    idle_exit: float = field(
        default=60, metadata={"help": "exit after this many seconds unused; 0: never"}
    )
    abandon_after: float = field(
        default=3600, metadata={"help": "stop agents after this long without a gateway; 0: never"}
    )
    stop_grace: float = field(
        default=5, metadata={"help": "seconds that an agent gets between TERM and KILL"}
    )
    auth_timeout: float = field(
        default=10, metadata={"help": "seconds that a connection gets to present the token"}
    )
    spool_limit: float = field(
        default=64 << 20, metadata={"help": "bytes of untrimmed output at which an agent blocks"}
    )
