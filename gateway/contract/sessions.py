"""Sessions, as plugins and the built-in commands drive them. A refusal is a `UserError`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from gateway.contract.backend import Conversation
from gateway.contract.messages import Sender
from gateway.contract.settings import Permissions
from gateway.contract.turns import TurnRecord, TurnStep
from gateway.contract.views import (
    Address,
    HistoryEntry,
    SearchHit,
    SessionDetails,
    SessionSummary,
    SessionView,
    Spending,
    TotalUsage,
)
from gateway.hosts.workspace import Workspace


@dataclass(frozen=True, kw_only=True)
class SessionOrigin:
    """Why a session is created, and for whom."""

    #: The same key never creates a second session. All plugins share these keys, so use
    #: `CommandCall.id`, or begin with the plugin's name.
    key: str
    cause: str  #: A few words for `gateway sessions journal`.
    #: A person's id. The session gets no agent and no permissions that they may not choose. In a
    #: group, only they or an admin may delete it.
    owner: str | None = None


class Session(Protocol):
    """One conversation with an agent. `Gateway.prompt` sends it a message.

    It stays valid for as long as it is kept. Who may do what is for the caller to check, except
    where a method takes `admin`.
    """

    @property
    def id(self) -> str:
        """Ten hex digits."""

    @property
    def view(self) -> SessionView:
        """The present state."""

    @property
    def summary(self) -> SessionSummary:
        """The title, the owner and the marks."""

    @property
    def details(self) -> SessionDetails:
        """The settings, and the work under way."""

    @property
    def private(self) -> bool:
        """Whether a person last wrote to it in a private chat."""

    @property
    def workspace(self) -> Workspace:
        """The folder in which the agent works, with the agent's environment."""

    async def stop(self, work_id: str | None = None) -> bool:
        """End the turn, sparing background tasks and queued messages. Whether there was one.

        A progress message's Stop button gives a `work_id`, and is refused once that work is over.
        """

    async def stop_task(self, task_id: str) -> str:
        """End one background task, and return its description."""

    async def withdraw(self, sender_id: str | None = None) -> int:
        """Drop the held messages of one person or of all, tell the chat, and return how many."""

    async def answer(self, token: str, choice: str, by: Sender, *, admin: bool) -> str:
        """Answer an approval or a question, and return a word for the person.

        The operation `approvals.list` gives each one's token, as `approval`, and its `choices`.
        """

    async def compact(self, instructions: str, by: Sender, *, key: str) -> None:
        """Queue a turn in which the agent summarises its context. `key` is `CommandCall.id`."""

    async def close(self) -> None:
        """End the agent's process, unless it is at work. The next message resumes it."""

    async def set_model(self, model: str | None) -> None:
        """Change the model, for the chat too if it is on this session. None is the config's."""

    async def set_effort(self, effort: str | None) -> None:
        """As `set_model`. If the model does not take that effort, the chat is told."""

    async def set_permissions(
        self, permissions: Permissions, *, admin: bool, by: Sender | None = None
    ) -> None:
        """Only an admin may loosen them. What an admin sets in a group is the others' limit.

        With `by`, looser permissions last only while that person is an admin.
        """

    async def rename(self, title: str) -> None:
        """Give the session a title, which the agent's own titles then leave alone."""

    async def pin(self, pinned: bool) -> None:
        """Keep the session at the top of lists, or stop doing so."""

    async def history(self, limit: int, before: int | None = None) -> Sequence[HistoryEntry]:
        """The latest entries, or the latest before the entry with that id, oldest first."""

    async def turns(self, limit: int) -> Sequence[TurnRecord]:
        """The latest turns, newest first. This waits briefly for a checkpoint that is under way."""

    async def turn(self, turn_id: int) -> TurnRecord:
        """One of `turns`. Raises `NotFound`."""

    async def steps(self, turn_id: int) -> Sequence[TurnStep]:
        """A turn's remarks and tool calls, oldest first: the last 2,000."""

    async def add_context(self, text: str, *, key: str) -> None:
        """Have the agent told this with its next message, once for each key. It starts no turn."""

    async def usage(self) -> TotalUsage:
        """What all of the session's turns used."""

    async def conversations(self) -> Sequence[tuple[Conversation, str | None]]:
        """The agent's own conversations in this workspace, each with its session's id, if any."""


class SessionManager(Protocol):
    """All sessions, and which one each chat is on. An unknown id raises `NotFound`."""

    async def get(self, session_id: str) -> Session:
        """One session, running or not."""

    async def listing(
        self,
        at: Address | None = None,
        *,
        archived: bool = False,
        limit: int = 100,
        children: bool = True,
    ) -> Sequence[SessionSummary]:
        """The sessions of one chat or of all: pinned ones first, then the most recently used.

        Without `children`, one is listed only if it is pinned or its chat is on it.
        """

    async def search(
        self, words: str, at: Address | None = None, *, limit: int = 20
    ) -> Sequence[SearchHit]:
        """The newest entries of the history that hold every word, in one chat or in all."""

    async def turns_during(self, turn: TurnRecord) -> Sequence[TurnRecord]:
        """Other sessions' turns that worked on the same files at the same time as this one."""

    async def spending(self, since: float) -> Sequence[Spending]:
        """Of the turns that have ended since then, within the last 30 days."""

    async def start(
        self,
        at: Address,
        origin: SessionOrigin,
        *,
        agent: str | None = None,
        workspace: Path | None = None,
    ) -> Session:
        """Put a chat on a new session. The one that it was on carries on with its work.

        By default the chat keeps its agent and workspace. With `agent`, the default workspace is
        that agent's own. The agent starts with the first message, or after a chat command.
        """

    async def reset(self, session_id: str, origin: SessionOrigin) -> Session:
        """As `start`, but first end this session's turn, its messages and its children's work."""

    async def fork(self, session_id: str, origin: SessionOrigin) -> Session:
        """Put the chat on a new session that branches off from this one's conversation."""

    async def hand_off(self, session_id: str, origin: SessionOrigin, agent: str) -> Session:
        """Put the chat on a new session of that agent, which gets this one's recent history.

        It works in the same folder, unless it runs on another machine.
        """

    async def adopt(
        self, session_id: str, conversation: Conversation, origin: SessionOrigin
    ) -> Session:
        """Put the chat on a new session that continues one of this session's `conversations`."""

    async def switch(self, session_id: str, to: Address, *, by: Sender | None = None) -> None:
        """Put a chat on an existing session. One in another chat leaves it, unless at work.

        With `by`, the session keeps no more than that person may choose.
        """

    async def archive(self, session_id: str, cause: str) -> None:
        """End a session's process and put it away with its history, unless it is at work."""

    async def delete(self, session_id: str, cause: str) -> None:
        """End all of a session's work, and delete its history and its children.

        The agent keeps its transcript.
        """
