"""What an input works on, and the effects that it leaves for the one transaction that follows."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from gateway.config.model import SessionSettings
from gateway.contract.agent_events import Usage
from gateway.contract.agent_requests import AgentRequest, Image
from gateway.contract.backend import Capability
from gateway.contract.settings import Permissions
from gateway.sessions.machine.state import Message, SessionState
from gateway.store.outbox import Letter
from gateway.store.sessions import Session


@dataclass(frozen=True, slots=True, kw_only=True)
class Policy:
    """What the config says about a session right now."""

    timers: SessionSettings
    capabilities: frozenset[Capability] = frozenset()
    fingerprint: str = ""  #: Of the agent's settings that only a new process can take.
    model: str | None = None
    permissions: Permissions = "ask"
    max_queue: int = 20


@dataclass(frozen=True, slots=True)
class Record:
    """An entry for the session's history."""

    role: Literal["user", "assistant", "tool", "note"]
    text: str
    author: str | None = None
    key: str | None = None


@dataclass(frozen=True, slots=True)
class Taken:
    """These items of the inbox are now the session's to answer."""

    keys: Sequence[str]


@dataclass(frozen=True, slots=True)
class Settled:
    keys: Sequence[str]
    outcome: str
    answer: str


@dataclass(frozen=True, slots=True)
class Spent:
    """A turn is over."""

    outcome: str
    seconds: float
    usage: Usage


@dataclass(frozen=True, slots=True)
class Journal:
    action: str
    cause: str


@dataclass(frozen=True, slots=True)
class Expired:
    task: str


Effect = Letter | Record | Taken | Settled | Spent | Journal | Expired


@dataclass(slots=True, kw_only=True)
class Step:
    session: Session
    state: SessionState
    policy: Policy
    now: float
    current: bool = True  #: The chat is on this session.
    live: bool = True  #: The process's output has been read up to the present.
    serving: bool = False  #: One of our tools is running for it, called over HTTP.
    images: Mapping[str, Image] = field(default_factory=dict)
    effects: list[Effect] = field(default_factory=list)
    requests: deque[AgentRequest] = field(default_factory=deque)
    streamed: str = ""

    @property
    def model(self) -> str | None:
        return self.session.model or self.policy.model

    @property
    def permissions(self) -> Permissions:
        return self.session.permissions or self.policy.permissions

    def can(self, capability: Capability) -> bool:
        return capability in self.policy.capabilities

    def tell(self, text: str, /, **options: Any) -> None:
        """Post Markdown to the chat."""
        self.effects.append(Letter(text, **options))

    def amend(self, /, **changes: Any) -> None:
        """Change the session's metadata. No change leaves its update time alone."""
        if replace(self.session, **changes) != self.session:
            self.session = replace(self.session, **changes, updated_at=self.now)

    def draw_attention(self, reason: str) -> None:
        if not self.current:
            self.state.unread = reason

    def settle(self, messages: Sequence[Message], outcome: str, answer: str) -> None:
        """These messages have had their answer, or their error."""
        if keys := [key for message in messages for key in (message.key, *message.also)]:
            self.state.messages = [m for m in self.state.messages if m.key not in keys]
            self.effects.append(Settled(keys, outcome, answer))

    def fail(self, messages: Sequence[Message], notice: str) -> None:
        self.tell(f"⚠️ {notice}")
        self.effects.append(Record("note", notice))
        self.settle(messages, "failed", notice)
        self.draw_attention("failure")
