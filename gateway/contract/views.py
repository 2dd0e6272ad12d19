"""Read-only pictures of the gateway's state."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from gateway.contract.agent_events import TaskKind
from gateway.contract.messages import Sender
from gateway.contract.settings import Permissions

State = Literal["stopped", "idle", "working", "asking", "waiting"]


@dataclass(frozen=True, slots=True)
class Address:
    """A chat on one of the configured channels."""

    channel: str
    chat: str


@dataclass(frozen=True, slots=True, kw_only=True)
class TaskView:
    id: str
    kind: TaskKind
    description: str
    note: str
    started_at: float
    grace_ends_at: float
    expired: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class SessionView:
    id: str
    address: Address
    agent: str
    workspace: Path
    permissions: Permissions
    state: State
    typing: bool
    pid: int | None
    background: tuple[TaskView, ...]
    restart_pending: bool
    requester: Sender | None  #: Whose message it is working on, or last worked on.
    last_message: str | None  #: The platform's id of the latest message that prompted it.


@dataclass(frozen=True, slots=True)
class ChatMoved:
    """An event for observers: the platform has given a chat a new id."""

    old: Address
    new: Address
