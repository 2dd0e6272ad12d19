"""Children: sessions that work for another session, and report to it and not to a chat."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from gateway.base.serial import stored
from gateway.contract.agent_events import Outcome
from gateway.contract.messages import Sender
from gateway.contract.sessions import Session, SessionOrigin
from gateway.contract.settings import Permissions
from gateway.contract.views import SessionSummary


@dataclass(frozen=True, kw_only=True)
class ChildSpec:
    """What kind of child is wanted."""

    agent: str
    name: str  #: Its title, under which the chat sees it. At most 60 characters are kept.
    #: By default it works in its parent's folder, or on another machine in its agent's workspace.
    project: str | None = None
    worktree: bool = False  #: It gets a fresh one of that project.
    read_only: bool = False  #: Plan mode, no approvals, and none of the gateway's tools.


@dataclass(frozen=True, kw_only=True)
class ChildPreview:
    """What a child would get."""

    project: str
    permissions: Permissions
    confined: bool
    machine: str | None  #: A name or a label. None is the gateway's own machine.


@stored("id child parent origin requester outcome text receipts files")
@dataclass(frozen=True, slots=True, kw_only=True)
class ChildReport:
    """A child has nothing left to do. It is also an event for observers."""

    id: str  #: The same after a crash, so it can key whatever is sent about this.
    child: str
    parent: str | None  #: None for a session from `Children.start_alone`.
    origin: str  #: The child's `SessionOrigin.key`, by which a plugin knows its own.
    requester: Sender | None = None  #: For whom it worked.
    outcome: Outcome = "done"  #: Of its last turn.
    text: str = ""  #: Its answers and errors, in Markdown. The middle of a very long one is cut.
    receipts: tuple[str, ...] = ()  #: The text of each turn's receipt, in Markdown.
    files: tuple[str, ...] = ()  #: The paths that those turns changed: the first 50.


class Children(Protocol):
    """The way to start and drive children. A refusal is a `UserError`.

    A child is in its parent's chat, which sees its asks and receipts but none of its words. It is
    a background task of the parent from its prompt until its report has been acknowledged. It may
    do no more than its parent, or than the person whom it works for.
    """

    async def preview(self, parent: str, spec: ChildSpec, by: Sender | None) -> ChildPreview:
        """Refuse as `start` would for that person, and change nothing."""

    async def start(
        self, parent: str, spec: ChildSpec, by: Sender | None, origin: SessionOrigin
    ) -> Session:
        """A new child. Its agent starts with the first `send`."""

    async def start_alone(
        self, agent: str, name: str, tools: Sequence[str], origin: SessionOrigin
    ) -> Session:
        """A child with no parent and no chat. It has these of the gateway's tools, and no others.

        Its backend needs `own_tools_optional`. A call that would ask a person is refused.
        """

    async def send(self, child: str, text: str, by: Sender | None, *, key: str) -> None:
        """Prompt a child with that person's rights, once for each key. It may steer a turn."""

    async def stop(self, child: str, why: str) -> bool:
        """End all of its work, and its children's. `why` is for its report. Whether it had any."""

    async def of(self, parent: str) -> Sequence[SessionSummary]:
        """A session's children, oldest first."""

    def reports(self) -> Sequence[ChildReport]:
        """Those that have not been acknowledged, of every plugin. They outlast a restart."""

    async def wake_parent(self, report: ChildReport, text: str) -> None:
        """Queue a turn of the parent, once for each report, and then `acknowledge`.

        If that is refused and the parent is a child itself, `text` goes into its own report.
        """

    async def acknowledge(self, report: ChildReport) -> None:
        """The report has been dealt with. The child's process ends, unless it is at work again."""
