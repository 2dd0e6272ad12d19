"""Read-only views of the gateway's state."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from gateway.contract.agent_events import AgentStatus, Skill, TaskKind
from gateway.contract.backend import Capability
from gateway.contract.messages import Sender
from gateway.contract.settings import Permissions

#: What a session is doing. docs/architecture.md says what each word means.
State = Literal["stopped", "idle", "working", "asking", "waiting", "unreachable"]


@dataclass(frozen=True, slots=True)
class Address:
    """A chat on one of the configured channels."""

    channel: str
    chat: str


@dataclass(frozen=True, slots=True, kw_only=True)
class TaskView:
    """A background task."""

    id: str
    kind: TaskKind
    description: str
    note: str
    started_at: float
    grace_ends_at: float  #: Time spent "asking" is added once the last ask is closed.
    expired: bool
    child: bool = False  #: It is a child session, whose id it has.
    paused: bool = False  #: That child waits for a person or a machine, which uses up no grace.


@dataclass(frozen=True, slots=True, kw_only=True)
class SessionView:
    """The state of a session, as `SessionChanged` reports it."""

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
    #: The key in the agent's `projects`, or else the name of the project's folder.
    project: str = ""
    #: Its next message, and all that the gateway does for it, runs in a sandbox.
    confined: bool = False
    #: Where its agent, its `workspace` and its `pid` are. None is the gateway's own machine, and
    #: "" one that has yet to be chosen.
    machine: str | None = None
    #: The id of the session that it works for. It is "" for one from `Children.start_alone`.
    child_of: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class SessionSummary:
    """A session as a list shows it."""

    id: str
    address: Address
    agent: str
    title: str  #: Empty until the session has had a message.
    state: State
    owner: str | None  #: The id of the person who began the session.
    current: bool  #: The session's chat is on it.
    pinned: bool
    archived: bool
    unread: str | None  #: What came while the chat was on another session, such as "answer".
    used_at: float
    project: str = ""  #: As in `SessionView`.
    workspace: Path = Path()
    in_terminal: bool = False  #: `gateway sessions open` has the conversation.
    machine: str | None = None  #: As in `SessionView`.
    person: str | None = None  #: The name of whoever wrote its first message.
    child_of: str | None = None  #: As in `SessionView`.
    origin: str | None = None  #: The `SessionOrigin.key` with which it was created.


@dataclass(frozen=True, slots=True, kw_only=True)
class MessageView:
    """A message that has had neither its answer nor an error yet."""

    key: str
    excerpt: str
    sender: Sender | None
    #: "held" waits in the gateway, "sent" is with the agent, and "started" is part of a turn.
    stage: Literal["held", "sent", "started"]


@dataclass(frozen=True, slots=True, kw_only=True)
class SessionDetails:
    """A session's settings, and its work under way."""

    capabilities: frozenset[Capability]
    model: str | None  #: None is the agent's own default.
    models: tuple[str, ...]  #: The models that the agent offers.
    process_permissions: Permissions | None  #: These lag behind while a restart is pending.
    busy_since: float | None  #: Since when there has been a turn or a message.
    messages: tuple[MessageView, ...]
    auto_mode: bool = False  #: The agent takes the permissions "auto".
    effort: str | None = None  #: None is the agent's own default.
    #: What the agent has reported of itself, here or else in an earlier session of the chat.
    status: AgentStatus = field(default_factory=AgentStatus)
    commands: frozenset[str] = frozenset()  #: The agent's own slash commands, as far as is known.
    #: The user's skills, each under the name by which a chat's menu reaches it.
    skills: Mapping[str, Skill] = field(default_factory=dict)
    #: Whether the process, if there is one, is in a sandbox. This too lags behind a reload.
    process_confined: bool | None = None
    steps: int = 0  #: How many tools the running turn has called.

    @property
    def held(self) -> tuple[MessageView, ...]:
        """The messages that the agent has not been sent yet."""
        return tuple(message for message in self.messages if message.stage == "held")


@dataclass(frozen=True, slots=True, kw_only=True)
class HistoryEntry:
    """Something that was said or done in a session."""

    id: int
    role: Literal["user", "assistant", "tool", "note"]
    author: str | None
    text: str
    at: float


@dataclass(frozen=True, slots=True, kw_only=True)
class SearchHit:
    """An entry of the history that a search found. `text` is an excerpt around the words."""

    session: str
    title: str
    role: Literal["user", "assistant"]
    at: float
    text: str


@dataclass(frozen=True, slots=True)
class TotalUsage:
    """What a number of turns used."""

    turns: int
    input_tokens: int
    output_tokens: int
    cost_usd: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Spending:
    """What a session's turns used for one person. After each turn it is an event for observers."""

    session: str
    agent: str
    channel: str
    person: str | None  #: The id of whoever asked. None is the operator.
    turns: int
    tokens: int  #: Input and output together.
    cost_usd: float


@dataclass(frozen=True, slots=True)
class ChatMoved:
    """An event for observers: the platform has given a chat a new id."""

    old: Address
    new: Address
