"""What an input works on, and the effects that it leaves for the one transaction that follows."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from gateway.contract.agent_events import Outcome
from gateway.contract.agent_requests import AgentRequest, Image
from gateway.contract.backend import Capability
from gateway.contract.children import ChildReport
from gateway.contract.messages import Sender
from gateway.contract.settings import Permissions, within_reach
from gateway.contract.turns import TurnRecord, TurnStep
from gateway.contract.views import HistoryEntry
from gateway.sessions.events import RuleSaved, Settled, TurnFinished
from gateway.sessions.machine.state import OpenReport, SessionState
from gateway.sessions.message import Message
from gateway.sessions.policy import Policy
from gateway.sessions.rights import Rights
from gateway.store.choices import Choices
from gateway.store.files import SessionFile
from gateway.store.outbox import OutboxMessage
from gateway.store.replies import StoredReply
from gateway.store.sessions import SessionRecord

Settlement = Outcome | Literal["refused"]


@dataclass(frozen=True, slots=True)
class HistoryAdded:
    """An entry for the session's history."""

    role: Literal["user", "assistant", "tool", "note"]
    text: str
    author: str | None = None
    key: str | None = None
    files: Sequence[SessionFile] = ()


@dataclass(frozen=True, slots=True)
class ReplyAdded:
    """What the agent has said about the messages with these keys, besides their answer."""

    messages: Sequence[str]
    reply: StoredReply


@dataclass(frozen=True, slots=True)
class StepAdded:
    """A remark or a finished tool call of the turn with this id. It follows its `HistoryAdded`."""

    turn: int
    step: TurnStep


@dataclass(frozen=True, slots=True)
class Taken:
    """These items of the inbox are now the session's to answer."""

    keys: Sequence[str]


@dataclass(frozen=True, slots=True)
class Recalled:
    """These items are the inbox's again."""

    keys: Sequence[str]


@dataclass(frozen=True, slots=True)
class JournalEntry:
    action: str
    cause: str


@dataclass(frozen=True, slots=True)
class LoginTried:
    """The agent has used its login."""

    works: bool


@dataclass(frozen=True, slots=True)
class TaskExpired:
    task: str


Effect = (
    OutboxMessage
    | HistoryAdded
    | ReplyAdded
    | StepAdded
    | TurnRecord
    | Taken
    | Recalled
    | Settled
    | TurnFinished
    | JournalEntry
    | LoginTried
    | RuleSaved
    | TaskExpired
    | Choices
    | ChildReport
)


@dataclass(slots=True, kw_only=True)
class Step:
    """One input's view of a session. The input changes `state`, and appends to the lists."""

    record: SessionRecord
    state: SessionState
    policy: Policy
    now: float
    rights_for: Callable[[SessionRecord], Rights] = lambda _: Rights()
    current: bool = True  #: The chat is on this session.
    caught_up: bool = True  #: The process's output has been read up to the present.
    output_at: float | None = None  #: When the agent last wrote, if that output is being read late.
    serving_http_call: bool = False  #: A tool of the gateway runs, called over HTTP.
    images: Mapping[str, Image] = field(default_factory=dict)
    history: Sequence[HistoryEntry] | None = None  #: Given if `lost_context.history_is_due`.
    saved_rules: frozenset[str] = frozenset()  #: The keys of those of the agent and project.
    effects: list[Effect] = field(default_factory=list)
    requests: deque[AgentRequest] = field(default_factory=deque)
    #: Requests that are to follow the prompts which this step releases.
    last_requests: list[AgentRequest] = field(default_factory=list)
    streamed: str = ""
    _rights: tuple[SessionRecord, Rights] | None = field(default=None, init=False)

    @property
    def model(self) -> str | None:
        return self.record.model or self.policy.model

    @property
    def permissions(self) -> Permissions:
        chosen = self.record.permissions or self.policy.permissions
        return within_reach(self.record.ceiling.cap(chosen), self.policy.auto_mode)

    @property
    def rights(self) -> Rights:
        """They are looked up once in a step, unless its record changes."""
        if not (self._rights and self._rights[0] is self.record):
            self._rights = self.record, self.rights_for(self.record)
        return self._rights[1]

    def set_permissions(self, permissions: Permissions) -> None:
        self.update(permissions=None if permissions == self.policy.permissions else permissions)

    def can(self, capability: Capability) -> bool:
        return capability in self.policy.capabilities

    @property
    def muted(self) -> bool:
        """Whether this is a child at work, whose words go to its parent and not to the chat."""
        return self.state.report is not None and not self.current

    @property
    def reports_to_parent(self) -> bool:
        """Whether work that begins now is owed a report. A person may take a child over."""
        return self.record.is_child and not self.current

    def advice(self, text: str) -> str:
        """What to tell a person to do next. Their messages and commands do not reach a child."""
        return "" if self.muted else text

    def post(self, text: str, /, **options: Any) -> None:
        """Post Markdown to the chat. A child reports it instead, unless it is only a remark."""
        message = OutboxMessage(text, **options)
        if not self.muted:
            self.effects.append(message)
        elif self.state.report and not (message.silent or message.edits):
            self.state.report.add(text)

    def post_always(self, text: str, /, **options: Any) -> None:
        """Post what a person must see even of a child, such as a card."""
        self.effects.append(OutboxMessage(text, **options))

    def open_report(self, requester: Sender | None) -> None:
        """A child's work begins or goes on."""
        if not (report := self.state.report) or report.discarded:
            report_id = f"{self.record.id}:{self.now}"
            report = self.state.report = OpenReport(id=report_id, requester=requester)
        report.requester, report.final = requester, False

    def update(self, /, **changes: Any) -> None:
        """Change the session's record. No change leaves its update time alone."""
        if any(getattr(self.record, name) != value for name, value in changes.items()):
            self.record = replace(self.record, **changes, updated_at=self.now)

    def mark_unread(self, reason: str) -> None:
        if not (self.current or self.muted):
            self.state.unread = reason

    def settle(self, messages: Sequence[Message], outcome: Settlement, answer: str) -> None:
        """Note that these messages have had their answer, or their error."""
        if (report := self.state.report) and not report.final:
            report.outcome = "failed" if outcome == "refused" else outcome
            report.error = answer if report.outcome == "failed" else ""
            report.add(answer)
        if keys := [key for message in messages for key in (message.key, *message.other_keys)]:
            self.state.messages = [m for m in self.state.messages if m.key not in keys]
            self.effects.append(Settled(keys, outcome, answer))

    def follow_up(self, text: str) -> None:
        """Note how the turn has ended, for the messages that it follows up."""
        if self.state.turn and self.state.turn.follows:
            self.effects.append(ReplyAdded(self.state.turn.follows, StoredReply(text)))

    def fail(self, messages: Sequence[Message], notice: str) -> None:
        self.post(f"⚠️ {notice}")
        self.effects.append(HistoryAdded("note", notice))
        self.settle(messages, "failed", notice)
        self.follow_up(f"⚠️ {notice}")
        self.mark_unread("failure")
