"""Loading sessions, and finding them."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from weakref import WeakValueDictionary

from gateway.config.model import Config, LiveConfig
from gateway.contract.extension import NotFound, Reply
from gateway.contract.sessions import SessionOrigin
from gateway.contract.turns import TurnRecord
from gateway.contract.views import Address, SearchHit, SessionSummary, Spending
from gateway.projects import naming
from gateway.sessions import launch, views
from gateway.sessions.placement import may_stay
from gateway.sessions.session import Session
from gateway.store import history, sessions, spending, turns
from gateway.store.database import Database
from gateway.store.sessions import ListedSession, SessionRecord, StoredSession

_UNLOAD_AFTER = 3600


class SessionRegistry:
    """The half of `SessionManager` that creates, moves and deletes nothing."""

    def __init__(
        self, config: LiveConfig, db: Database, make_session: Callable[[StoredSession], Session]
    ) -> None:
        self._config, self._db, self._make = config, db, make_session
        #: A session stays here while anybody holds it, so there are never two objects for one id.
        self._loaded: WeakValueDictionary[str, Session] = WeakValueDictionary()
        self._used_at: dict[Session, float] = {}  # Keeps recently used sessions loaded.

    async def recover(self) -> None:
        """Load the sessions that have a process or a message, and carry on with them."""
        for session_id in await self._db.read(sessions.active):
            await (await self.get(session_id)).recover()

    # Loading

    def loaded(self, session_id: str) -> Session | None:
        return self._loaded.get(session_id)

    def active(self) -> list[Session]:
        """The sessions that have a process, a message or a child at work."""
        return [s for s in self._loaded.values() if s.view.state != "stopped" or s.view.background]

    def working_for(self, parent: Session) -> list[Session]:
        """The children that owe it a report, and theirs."""
        children = filter(None, (self.loaded(t.id) for t in parent.view.background if t.child))
        return [each for child in children for each in (child, *self.working_for(child))]

    async def topmost(self, session: Session) -> Session:
        """The session itself, or for a child that its chat is not on, the one that began it all."""
        parent = session.record.child_of
        above = await self.find(parent) if parent and not session.current else None
        return await self.topmost(above) if above else session

    async def find(self, session_id: str) -> Session | None:
        session = self._loaded.get(session_id)
        if not session and (stored := await self._db.read(sessions.load, session_id)):
            # Somebody else may have loaded it while we read.
            session = self._loaded.get(session_id) or self._make(stored)
            self._loaded[session_id] = session
        if session:
            self._used_at[session] = time.monotonic()
        return session

    async def get(self, session_id: str) -> Session:
        if session := await self.find(session_id):
            return session
        raise NotFound(f"There is no session {session_id}.")

    # Listing

    async def listing(
        self,
        at: Address | None = None,
        *,
        archived: bool = False,
        limit: int = 100,
        children: bool = True,
    ) -> Sequence[SessionSummary]:
        listed = await self._db.read(
            sessions.listing, at=at, archived=archived, limit=limit, children=children
        )
        return [self.summary(entry) for entry in listed]

    async def latest_in(
        self, at: Address, machine: str | None, folder: Path, agent: str | None
    ) -> Session | None:
        """A chat's session in a folder: the one that it is on, or else the most recently used.

        With None for `agent`, it may be any agent's.
        """
        listed = await self._db.read(sessions.listing, at=at, limit=-1)
        config = self._config.on(machine).current
        for entry in sorted(listed, key=lambda e: (e.current, e.used_at), reverse=True):
            record = entry.record
            is_there = (record.machine, launch.workspace_folder(config, record)) == (
                machine,
                folder,
            )
            if (
                is_there
                and (entry.current or not record.is_child)
                and agent in (None, record.agent)
                and self.is_served(record)
            ):
                return await self.get(record.id)
        return None

    def is_served(self, record: SessionRecord, usual: str | None = None) -> bool:
        """Whether a session's agent is its chat's usual one, or one that somebody chose.

        It must still run where the session is, too.
        """
        config = self._config.current
        chosen = record.agent_chosen and record.agent in config.agents
        is_usual = record.agent == (usual or config.agent_of(record.channel))
        return (chosen or is_usual) and may_stay(config, record)

    async def of_all_chats(self, limit: int) -> Sequence[SessionSummary]:
        """`listing`, but only of the sessions that a chat is on."""
        listed = await self._db.read(sessions.listing, only_current=True, limit=limit)
        return [self.summary(entry) for entry in listed]

    def summary(self, listed: ListedSession) -> SessionSummary:
        if session := self._loaded.get(listed.record.id):
            return session.summary
        config = self._config_of(listed.record)
        project = launch.session_project(config, listed.record)
        folder = launch.workspace_folder(config, listed.record)
        in_terminal = launch.in_terminal(self._config.current, listed.record.id)
        return views.summary(listed, project.name, folder, "stopped", in_terminal=in_terminal)

    async def labelled(self, reply: Reply) -> Reply:
        """With its session's project and title in front, if the chat is on another session."""
        session = await self.find(reply.session) if reply.session else None
        if not session or session.current:
            return reply
        text = naming.labelled(reply.text, session.view.project, session.record)
        return replace(reply, text=text)

    async def search(
        self, words: str, at: Address | None = None, *, limit: int = 20
    ) -> Sequence[SearchHit]:
        return await self._db.read(history.search, words, at, limit)

    async def turns_during(self, turn: TurnRecord) -> Sequence[TurnRecord]:
        return await self._db.read(turns.during, turn)

    async def spending(self, since: float) -> Sequence[Spending]:
        return await self._db.read(spending.since, since)

    async def made_by(self, origin: SessionOrigin) -> Session | None:
        record = await self._db.read(sessions.made_by, origin.key)
        return await self.get(record.id) if record else None

    def _config_of(self, record: SessionRecord) -> Config:
        return self._config.on(record.machine).current

    # Upkeep

    async def refresh_on(self, machine: str) -> None:
        """Have a machine's loaded sessions take note of what it has said of itself."""
        for session in [s for s in self._loaded.values() if s.record.machine == machine]:
            await session.refresh()

    async def refresh(self) -> None:
        """Have every loaded session take note of a changed config."""
        for session in list(self._loaded.values()):
            await session.refresh()
            await session.end_early_start()

    def unload_unused(self) -> None:
        long_ago = time.monotonic() - _UNLOAD_AFTER
        for session, used_at in list(self._used_at.items()):
            if session.view.state == "stopped" and used_at < long_ago:
                self._unload(session)

    def _unload(self, session: Session) -> None:
        self._used_at.pop(session, None)
