"""All sessions: creating and deleting them, and which one each chat is on."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from gateway.base.markdown import code
from gateway.base.wording import unknown_name
from gateway.config.model import API_CHANNEL, LiveConfig
from gateway.contract.backend import Capability, Conversation
from gateway.contract.extension import UserError
from gateway.contract.messages import Sender
from gateway.contract.sessions import SessionOrigin
from gateway.contract.views import Address
from gateway.outbox.outbox import Outbox
from gateway.sessions import new_records
from gateway.sessions.placement import Placement
from gateway.sessions.registry import SessionRegistry
from gateway.sessions.rights import AGENT_IS_RESTRICTED, RightsSource
from gateway.sessions.session import Session
from gateway.store import journal, outbox, sessions
from gateway.store.database import Connection, Database
from gateway.store.outbox import OutboxMessage
from gateway.store.sessions import SessionRecord, StoredSession

log = logging.getLogger(__name__)

_REPORT_TIMEOUT = 10.0  # So long a child's deletion waits for its parent to hear of its end.


class SessionManager(SessionRegistry):
    """Creates and deletes sessions, and moves chats between them.

    `gateway.contract.sessions.SessionManager` documents the members that plugins get.
    """

    def __init__(
        self,
        config: LiveConfig,
        db: Database,
        outbox: Outbox,
        rights: RightsSource,
        placement: Placement,
        make_session: Callable[[StoredSession], Session],
    ) -> None:
        super().__init__(config, db, make_session)
        self._outbox, self._rights, self._placement = outbox, rights, placement
        self._current: dict[Address, str] = {}
        self._lock = asyncio.Lock()  # Held while a chat changes its session.

    # Which session a chat is on

    def loaded_in(self, at: Address) -> Session | None:
        """The session that a chat is on, if it is known without the store."""
        known = self._loaded.get(self._current.get(at, ""))
        if known and known.current and known.record.address == at:
            return known
        return next(
            (s for s in self._loaded.values() if s.current and s.record.address == at), None
        )

    async def current(self, at: Address) -> Session | None:
        """The session that a chat is on."""
        if at in self._current:
            return await self.get(self._current[at])
        async with self._lock:
            return await self._look_up(at)

    def start_early(self, session: Session, by: Sender) -> bool:
        """Start the agent for a message that this person may be typing. Whether that has begun."""
        return self.is_served(session.record) and session.start_early(by)

    # Creating

    async def of_chat(self, at: Address, owner: str | None, agent: str | None = None) -> Session:
        """The chat's session, which is created if it has none."""
        if session := await self.current(at):
            return session
        record = replace(new_records.blank(self._config.current, at, agent), owner=owner)
        async with self._lock:
            return await self._look_up(at) or await self._insert(record, "create", "first message")

    async def for_message(
        self, at: Address, owner: str | None, agent: str | None = None
    ) -> Session:
        """`of_chat`, but a new session if the chat's agent is no longer the one for `owner`."""
        session = await self.of_chat(at, owner, agent)
        wanted = agent or self._config.current.agent_of(at.channel)
        kept = self.is_served(session.record, wanted)
        if (kept and session.is_open_to(owner)) or session.is_busy:
            return session
        blank = new_records.blank(self._config.current, at, wanted)
        record = replace(blank, agent_chosen=False, owner=owner)
        async with self._lock:
            session = await self._insert(record, "create", "agent changed")
        where = f" on {code(session.record.machine)}" if session.record.machine else ""
        notice = f"This chat is now served by the agent {code(wanted)}{where}, in a new session."
        await session.post(notice, silent=True)
        return session

    async def open_thread(
        self, at: Address, parent: Address, owner: str, model: Session | None
    ) -> Session | None:
        """Give a thread that has no session one with the settings of a session of its parent."""
        if session := await self.current(at):
            return session
        await self._rights.set_limit(at, self._rights.limit_of(parent))
        if not model:
            return None
        config, inherits = self._config.current, self.may_use_agent(owner, model.record)
        if inherits:
            record = new_records.for_thread(self._config_of(model.record), model.record, at)
        else:
            record = new_records.blank(config, at)
        async with self._lock:
            session = await self._insert(replace(record, owner=owner), "create", "new thread")
        if not inherits:
            await _tell_of_usual_agent(session, model.record)
        return session

    async def start_aside(
        self, at: Address, owner: str | None, agent: str, machine: str | None, folder: Path
    ) -> Session:
        """A new session in a chat that stays on the one it has."""
        config = self._config.current
        chosen = None if agent == config.agent_of(at.channel) else agent
        record = replace(new_records.blank(config, at, chosen), owner=owner, machine=machine)
        record = new_records.in_folder(self._config_of(record), record, folder)
        if not self.may_use_agent(owner, record):
            raise UserError(AGENT_IS_RESTRICTED)
        return await self.add_aside(record, "prompt for another folder")

    async def add_aside(self, record: SessionRecord, cause: str) -> Session:
        await self._db.write(_store_new, record, "create", cause)
        session = await self.get(record.id)
        await self._apply_chats_settings(session, record.address)
        return session

    async def start(
        self,
        at: Address,
        origin: SessionOrigin,
        *,
        agent: str | None = None,
        workspace: Path | None = None,
        machine: str | None = None,
    ) -> Session:
        """`machine` is the one that has `workspace`, if the agent has a choice of them."""
        config = self._config.current
        if at.channel != API_CHANNEL and at.channel not in config.channels:
            raise UserError(f"{at.channel}: {unknown_name('channel', at.channel, config.channels)}")
        if agent is not None:
            new_records.require_agent(config, agent)
        record, withheld = new_records.blank(config, at, agent), None
        if agent is None and (previous := await self.current(at)):
            old = previous.record
            if old.agent in config.agents and (old.agent_chosen or old.agent == record.agent):
                # A workspace goes with its agent, so then the whole request is refused.
                if workspace or self.may_use_agent(origin.owner, old):
                    record = new_records.with_agent_of(config, old, at)
                else:
                    withheld = old
        if workspace is not None:
            record = replace(record, machine=machine or record.machine)
            record = new_records.in_folder(self._config_of(record), record, workspace)
        session = await self._create(record, origin)
        if withheld:
            await _tell_of_usual_agent(session, withheld)
        return session

    async def reset(self, session_id: str, origin: SessionOrigin) -> Session:
        old = await self.get(session_id)
        if old.record.request == origin.key:
            return old
        await old.reset()
        return await self.start(old.record.address, origin)

    async def fork(self, session_id: str, origin: SessionOrigin) -> Session:
        parent = await self.get(session_id)
        old = parent.record
        if old.request == origin.key:
            return parent
        if not parent.can(Capability.FORK):
            raise UserError("This agent cannot fork a conversation.")
        if not (old.resume_id or old.forked_from):
            raise UserError("There is nothing to fork yet.")
        if parent.is_busy:
            raise UserError("Wait for the turn to end, or /stop it, before you fork.")
        return await self._create(new_records.forked(self._config.current, old), origin, "fork")

    async def hand_off(self, session_id: str, origin: SessionOrigin, agent: str) -> Session:
        old = await self.get(session_id)
        if old.record.request == origin.key:
            return old
        new_records.require_agent(self._config.current, agent)
        if Capability.APPROVALS not in self._config.current.backend_of(agent).capabilities:
            raise UserError(f"The agent {agent} cannot be given a session's history and mode.")
        if old.is_busy:
            raise UserError("Wait for the turn to end, or /stop it, before you hand off.")
        if old.view.state == "waiting" or old.as_parent.has_children:
            raise UserError(
                "Wait for the background work, or stop it with /tasks, and hand off then."
            )
        config = self._config_of(old.record)
        record = new_records.handed_off(config, old.record, agent, old.view.permissions)
        return await self._create(record, origin)

    async def adopt(
        self, session_id: str, conversation: Conversation, origin: SessionOrigin
    ) -> Session:
        like = (await self.get(session_id)).record
        record = new_records.adopted(self._config_of(like), like, conversation)
        return await self._create(record, origin)

    def may_use_agent(self, user: str | None, record: SessionRecord) -> bool:
        return self._rights.rights(record).may_use_agent(user)

    async def _create(
        self, record: SessionRecord, origin: SessionOrigin, action: str = "create"
    ) -> Session:
        async with self._lock:
            if made := await self.made_by(origin):
                return made
            if not self.may_use_agent(origin.owner, record):
                raise UserError(AGENT_IS_RESTRICTED)
            record = replace(record, request=origin.key, owner=origin.owner)
            return await self._insert(record, action, origin.cause)

    async def _insert(self, record: SessionRecord, action: str, cause: str) -> Session:
        record = self._placement.place(record)

        def insert(db: Connection) -> None:
            _store_new(db, record, action, cause)
            sessions.make_current(db, record.id, record.address)

        await self._db.write(insert)
        session = await self.get(record.id)
        await self._make_current(session, record.address)
        if record.permissions:  # They were copied, and may be more than its owner may choose.
            await session.refresh()
        return session

    # Moving between chats

    async def switch(self, session_id: str, to: Address, *, by: Sender | None = None) -> None:
        session = await self.get(session_id)
        left, was_current = session.record.address, session.current
        if left != to and (session.is_busy or session.open_asks or session.awaits_or_owes_report):
            raise UserError("That session is at work in another chat. Wait for it to finish.")
        stays = left == to and was_current
        await self._enter_chat(session, to, by.id if by and not stays else None)
        if left != to and was_current:
            notice = "An admin moved this conversation to another chat. A message begins a new one."
            await self._outbox.post(left, OutboxMessage(notice))

    async def move_chat(self, old: Address, new: Address) -> None:
        """The platform has given a chat a new id."""
        if limit := self._rights.limit_of(old):
            await self._rights.set_limit(new, limit)
        for session_id in await self._db.read(sessions.in_chat, old):
            session = await self.get(session_id)
            if session.current:
                await self._enter_chat(session, new)
            else:
                await session.set_chat(new.chat)
        await self._db.write(outbox.move, old, new)

    async def _look_up(self, at: Address) -> Session | None:
        if at not in self._current and (record := await self._db.read(sessions.current, at)):
            # People's rights may have changed since the session was last used.
            await (await self.get(record.id)).refresh()
            self._current[at] = record.id
        return await self.get(self._current[at]) if at in self._current else None

    async def _enter_chat(self, session: Session, to: Address, user: str | None = None) -> None:
        async with self._lock:
            left = session.record.address
            await session.enter_chat(to, user)
            self._forget_current(left, session)
            await self._make_current(session, to)

    async def _leave_chat(self, session: Session) -> None:
        """The chat gets a new session with its next message."""
        async with self._lock:
            await self._db.write(sessions.leave_chat, session.id)
            self._forget_current(session.record.address, session)
            await session.set_current(False)

    async def _apply_chats_settings(self, session: Session, at: Address) -> None:
        await session.follow_chat()
        if limit := self._rights.limit_of(at):
            await session.limit_permissions(limit)

    async def _make_current(self, session: Session, at: Address) -> None:
        await self._apply_chats_settings(session, at)
        in_chat = await self._db.read(sessions.in_chat, at)
        self._current[at] = session.id
        for other in filter(None, map(self.loaded, in_chat)):
            await other.set_current(other is session)

    def _forget_current(self, at: Address, session: Session) -> None:
        if self._current.get(at) == session.id:
            del self._current[at]

    def _unload(self, session: Session) -> None:
        super()._unload(session)
        self._forget_current(session.record.address, session)

    # Putting away

    async def archive(self, session_id: str, cause: str) -> None:
        session = await self.get(session_id)
        await session.archive(cause)
        await self._leave_chat(session)

    async def delete(self, session_id: str, cause: str) -> None:
        session = await self.get(session_id)
        session.require_agent_in_reach()
        if await session.as_child.stop("The user deleted its session."):
            await session.until(lambda: not session.as_child.progress, _REPORT_TIMEOUT)
        await self._db.write(journal.add, "delete", session.id, cause, "started")
        await self._erase(session)

    async def finish_deletions(self) -> None:
        """Complete the deletions that a crash cut short."""
        for session_id in await self._db.read(journal.unfinished, "delete"):
            try:
                await self._erase(await self.get(session_id))
            except UserError as error:
                log.warning("session %s: %s", session_id, error)

    async def _erase(self, session: Session) -> None:
        await self._leave_chat(session)
        try:
            await session.discard_work()
            below = await self._db.read(
                sessions.listing, child_of=session.id, archived=None, limit=-1
            )
            for child in below:
                await self._erase(await self.get(child.record.id))
        except UserError as error:
            if not self.loaded(session.id):  # Another deletion of it was quicker.
                await self._db.write(journal.finish, "delete", session.id)
                return
            # Its owner may go back to it, so no later start may delete it.
            await self._db.write(journal.finish, "delete", session.id, "refused")
            raise UserError(f"The session has been archived, but not deleted. {error}") from None
        await session.erase()
        self._loaded.pop(session.id, None)
        self._unload(session)


def _store_new(db: Connection, record: SessionRecord, action: str, cause: str) -> None:
    sessions.save(db, record)
    journal.add(db, action, record.id, cause)


async def _tell_of_usual_agent(session: Session, withheld: SessionRecord) -> None:
    usual, other = code(session.record.agent), code(withheld.agent)
    await session.post(f"🔒 The agent here is {usual}: only an admin may choose {other}.")
