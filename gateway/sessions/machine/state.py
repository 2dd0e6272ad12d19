"""All that changes while a session runs. It is stored as JSON, so a new field needs a default."""

from dataclasses import dataclass, field
from typing import Any, Literal

from gateway.contract.agent_events import Asked, McpRequest, TaskKind
from gateway.contract.messages import Sender
from gateway.contract.settings import Permissions

#: Why the gateway ends a process.
Ending = Literal[
    "idle",
    "room",
    "settings",
    "host",
    "closed",
    "revoked",
    "shutdown",
    "unready",
    "unheeded",
    "context",
]


@dataclass(kw_only=True, slots=True)
class Process:
    launch: str
    pid: int
    backend: str
    home: str
    fingerprint: str
    model: str | None
    permissions: Permissions
    started_at: float
    resumed: bool = False
    tools_token: str | None = None
    ready: bool = False
    busy: bool = False  #: By the agent's own account.
    ending: Ending | None = None
    abandoned: bool = False  #: The operator says to carry on although part of its tree survives.
    offset: int = 0  #: How much of its output has been taken in.
    seq: int = 0  #: The key of the latest line owed to it.
    codec: dict[str, Any] = field(default_factory=dict)


@dataclass(kw_only=True, slots=True)
class Message:
    """A prompt, from its arrival until its answer."""

    key: str
    text: str
    words: str | None = None
    also: tuple[str, ...] = ()  #: The keys of the album's or the paste's other parts.
    sender: Sender | None = None
    source: str | None = None  #: The platform's id for it.
    private: bool | None = None  #: Whether its chat is; None if it did not come from the chat.
    images: tuple[tuple[str, str], ...] = ()  #: Paths and media types.
    command: bool = False
    queued: bool = False  #: It never steers.
    silent_if: str | None = None
    patient: bool = False  #: If the agent cannot start, it waits for the next message.
    stage: Literal["held", "sent", "started"] = "held"
    prompt: str | None = None  #: The id under which the agent got it.


@dataclass(kw_only=True, slots=True)
class Turn:
    started_at: float
    draft: str = ""  #: The end of the text being written.
    said: str = ""  #: The latest block, until it is clear whether it is the answer.
    aside: str = ""  #: The latest block that was not.
    steered: bool = False  #: A message joined, and nothing has been said to it yet.
    posted: list[str] = field(default_factory=list)  #: Digests of what the chat already has.
    retry: str = ""
    tools_run: int = 0


@dataclass(kw_only=True, slots=True)
class Stopping:
    """An interruption that the agent has yet to honour."""

    since: float
    notice: str
    sent: bool = False


@dataclass(kw_only=True, slots=True)
class ToolUse:
    name: str | None = None  #: None while updates have come but the call itself has not.
    summary: str = ""
    ok: bool | None = None
    dispatches: Literal["agent", "workflow"] | None = None
    closes_at: float | None = None


@dataclass(kw_only=True, slots=True)
class Ask:
    asked: Asked
    token: str  #: Names the buttons of the question now shown.
    asked_at: float
    requester: str | None
    ours: bool = False  #: One of the gateway's own tools asks.
    reminded: bool = False
    answers: list[str] = field(default_factory=list)
    picked: list[int] = field(default_factory=list)


@dataclass(kw_only=True, slots=True)
class Background:
    kind: TaskKind
    description: str
    started_at: float
    progress_at: float
    lasts: float = 0.0
    note: str = ""
    requester: Sender | None = None
    inferred: bool = False  #: Known only from its tool call.
    expired: bool = False
    told: bool = False


@dataclass(kw_only=True, slots=True)
class SessionState:
    process: Process | None = None
    messages: list[Message] = field(default_factory=list)
    deferred: list[Message] = field(default_factory=list)  #: Patient ones, after a failed start.
    turn: Turn | None = None
    stopping: Stopping | None = None
    tools: dict[str, ToolUse] = field(default_factory=dict)
    asks: dict[str, Ask] = field(default_factory=dict)  #: By the agent's id for each.
    tasks: dict[str, Background] = field(default_factory=dict)
    calls: dict[str, McpRequest] = field(default_factory=dict)  #: Those awaiting our reply.
    verdicts: dict[str, bool] = field(default_factory=dict)  #: On our own tools' approvals.
    grants: list[str] = field(default_factory=list)  #: Rules from "Allow for session".
    commands: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    #: The agent's settings when this session last looked. A change to one voids its override.
    defaults: tuple[str | None, Permissions] | None = None
    requester: Sender | None = None
    private: bool = False  #: By the latest message of a person.
    last_source: str | None = None
    busy_since: float | None = None
    heard_at: float = 0.0  #: The silence clock.
    quiet_since: float | None = None  #: Since when nothing has been outstanding.
    settled: bool = False  #: For long enough that no follow-up is on its way.
    used_at: float = 0.0
    crashes: int = 0
    unread: str | None = None
    read_at: float = 0.0

    @property
    def in_flight(self) -> list[Message]:
        return [message for message in self.messages if message.stage != "held"]

    @property
    def held(self) -> list[Message]:
        return [message for message in self.messages if message.stage == "held"]

    @property
    def protected(self) -> list[Background]:
        """The tasks that are inside their grace."""
        return [task for task in self.tasks.values() if not task.expired]
