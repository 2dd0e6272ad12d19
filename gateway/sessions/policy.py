"""What the config says about one session."""

from dataclasses import dataclass
from pathlib import Path

from gateway.config.model import SessionSettings
from gateway.contract.backend import Capability
from gateway.contract.settings import Confinement, Permissions

#: The seconds for which an agent waits for a checkpoint. Then it goes ahead without.
CHECKPOINT_WAIT = 10


@dataclass(frozen=True, slots=True, kw_only=True)
class Policy:
    timers: SessionSettings
    workspace: Path
    project: str  #: The project's name.
    capabilities: frozenset[Capability] = frozenset()
    fingerprint: str = ""  #: A hash of the agent's settings that only a new process can take.
    confine: Confinement | None = None
    model: str | None = None
    permissions: Permissions = "ask"
    allowed_tools: tuple[str, ...] = ()  #: Those that are within the session's ceiling.
    saved_rules_of: tuple[str, str] = ("", "")  #: The agent and project whose saved rules it has.
    auto_mode: bool = False  #: The backend takes the permissions "auto".
    max_queue: int = 20
    backend: str = ""  #: Empty if the agent is no longer configured.
    known_commands: frozenset[str] = frozenset()  #: See `Backend.known_commands`.
    batched_lines: tuple[str, ...] = ()  #: See `Backend.batched_lines`.
    gateway_commands: frozenset[str] = frozenset()
    machine_wanted: str = ""  #: The agent's `machine`.
    machine_wait: float = 0.0  #: For how long a message waits for that.
    #: On another machine: the folder in which the gateway has the session's attachments, and the
    #: one in which the agent gets them.
    attachments: tuple[Path, Path] | None = None
