"""Starting and prompting children, and keeping each parent and its children in step."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import replace
from weakref import WeakKeyDictionary

from gateway.base.events import EventBus
from gateway.base.tasks import KeyedWorkers
from gateway.contract.children import ChildPreview, ChildReport, ChildSpec
from gateway.contract.extension import UserError
from gateway.contract.messages import Sender
from gateway.contract.sessions import SessionOrigin
from gateway.contract.views import SessionSummary
from gateway.plugins.hooks import Hooks
from gateway.sessions.child_records import ChildRecords
from gateway.sessions.events import Stepped
from gateway.sessions.manager import SessionManager
from gateway.sessions.message import PLUGIN_KEY_PREFIX, Message
from gateway.sessions.session import Session
from gateway.store import history, sessions
from gateway.store.database import Database

_WAS_RESET = "This session has been stopped or left for a new one, so it can direct no child."


class Children:
    """`gateway.contract.children.Children` documents the members that plugins get.

    No transaction spans two sessions. Each side stores what it wants, and a worker for each parent
    carries that across, so after a crash it only has to look again.
    """

    def __init__(
        self,
        db: Database,
        sessions: SessionManager,
        records: ChildRecords,
        hooks: Hooks,
        bus: EventBus,
    ) -> None:
        self._db, self._sessions, self._records, self._hooks = db, sessions, records, hooks
        self._owing: dict[str, Session] = {}  # The children that owe a report, by their ids.
        self._seen: WeakKeyDictionary[Session, object] = WeakKeyDictionary()
        self._workers: KeyedWorkers[str] = KeyedWorkers("children of", self._work)
        self._recovered = asyncio.Event()
        bus.listen(Stepped, self._stepped)

    def resume(self) -> None:
        """Every session with work has been loaded, so a child that is unknown owes nothing."""
        self._recovered.set()

    async def close(self) -> None:
        await self._workers.close()

    # For plugins

    async def preview(self, parent: str, spec: ChildSpec, by: Sender | None) -> ChildPreview:
        session = await self._parent(parent)
        preview = await self._records.preview(session, spec, by)
        await self._hooks.before_prompt(replace(session.view, agent=spec.agent), by)
        return preview

    async def start(
        self, parent: str, spec: ChildSpec, by: Sender | None, origin: SessionOrigin
    ) -> Session:
        if made := await self._sessions.made_by(origin):
            return made
        await self.preview(parent, spec, by)  # Before a worktree is made for nothing.
        record = await self._records.child(await self._parent(parent), spec, by, origin.key)
        return await self._sessions.add_aside(replace(record, request=origin.key), origin.cause)

    async def start_alone(
        self, agent: str, name: str, tools: Sequence[str], origin: SessionOrigin
    ) -> Session:
        if made := await self._sessions.made_by(origin):
            return made
        record = self._records.alone(agent, name, tools)
        return await self._sessions.add_aside(replace(record, request=origin.key), origin.cause)

    async def send(self, child: str, text: str, by: Sender | None, *, key: str) -> None:
        session = await self._child(child)
        parent = await self._parent(session.record.child_of) if session.record.child_of else None
        if parent and parent.record.address != session.record.address:
            raise UserError("That child is in another chat now. Start a new one.")
        if await self._admit(session, message := _message(text, by, f"send:{key}")):
            await session.as_child.wait_for_stop()
            if parent:
                await session.as_child.set_ceiling(parent.as_parent.directions.ceiling)
            author = parent.record.agent if parent else "gateway"
            await session.as_child.send(message, author, private=bool(parent and parent.private))
        if parent:
            await self._follow(parent.id)
            self._workers.wake(parent.id)

    async def stop(self, child: str, why: str) -> bool:
        had_work = await (await self._child(child)).as_child.stop(why)
        await self._follow(child)
        return had_work

    async def of(self, parent: str) -> Sequence[SessionSummary]:
        listed = await self._db.read(sessions.listing, child_of=parent, archived=None, limit=-1)
        listed.sort(key=lambda each: each.record.created_at)
        return [self._sessions.summary(each) for each in listed]

    def reports(self) -> Sequence[ChildReport]:
        return [report for child in self._owing.values() for report in child.as_child.reports]

    async def wake_parent(self, report: ChildReport, text: str) -> None:
        parent = await self._sessions.find(report.parent) if report.parent else None
        if parent and report in self.reports():
            try:
                await self._wake(parent, report, text)
            except UserError as why:
                if not await parent.as_child.add_unread(
                    f"It was not woken for this. {why}\n{text}"
                ):
                    raise
        await self.acknowledge(report)

    async def acknowledge(self, report: ChildReport) -> None:
        if child := self._owing.get(report.child):
            await child.as_child.acknowledge(report.id)
        if report.parent:
            await self._follow(report.parent)

    async def _wake(self, parent: Session, report: ChildReport, text: str) -> None:
        child = (await self._sessions.get(report.child)).record
        message = replace(
            _message(text, report.requester, f"report:{report.id}"),
            words=f"The report of {child.agent}: {child.title}",
            queued=True,
            deferrable=not parent.record.is_child,  # No next message may ever come to a child.
        )
        if await self._admit(parent, message):
            await parent.as_parent.wake(report.child, message, "gateway")

    async def _parent(self, session_id: str) -> Session:
        parent = await self._sessions.get(session_id)
        if parent.as_parent.directions.was_reset:
            raise UserError(_WAS_RESET)
        return parent

    async def _child(self, session_id: str) -> Session:
        child = await self._sessions.get(session_id)
        if not child.record.is_child:
            raise UserError(f"The session {session_id} is no child.")
        return child

    async def _admit(self, session: Session, message: Message) -> bool:
        """Whether the session has yet to get this message. A plugin may refuse it."""
        if await self._db.read(history.has, session.id, message.key):
            return False
        await self._hooks.before_prompt(session.view, message.sender)
        return True

    # Keeping in step

    def _stepped(self, event: Stepped) -> None:
        session = self._sessions.loaded(event.session)
        if not session or not (session.record.is_child or session.as_parent.has_children):
            return
        role, progress = session.as_parent, session.as_child.progress
        if progress:
            self._owing[session.id] = session
        else:
            self._owing.pop(session.id, None)
        now = progress, role.has_children, role.directions, role.next_expiry is None
        if self._seen.get(session) != now:
            self._seen[session] = now
            if session.record.child_of:
                self._workers.wake(session.record.child_of)
            if role.has_children:
                self._workers.wake(session.id)

    async def _work(self, parent_id: str) -> None:
        while (due := await self._follow(parent_id)) is not None:
            await self._workers.pause(parent_id, due - time.time())

    async def _follow(self, parent_id: str) -> float | None:
        """Bring a parent and its children into step. Returns when a child's grace next ends."""
        await self._recovered.wait()
        parent = await self._sessions.find(parent_id)
        directions = parent and parent.as_parent.directions
        for child in self._children_of(parent_id):
            if not directions or directions.was_reset:
                await child.as_child.discard()
            elif child.id in directions.to_stop:
                await child.as_child.stop("The user stopped it.")
            else:
                await child.as_child.set_ceiling(directions.ceiling)
        if not (parent and directions):
            return None
        progress = {c.id: now for c in self._children_of(parent_id) if (now := c.as_child.progress)}
        await parent.as_parent.follow(progress, stopped=directions.to_stop)
        return parent.as_parent.next_expiry

    def _children_of(self, parent_id: str) -> list[Session]:
        return [child for child in self._owing.values() if child.record.child_of == parent_id]


def _message(text: str, by: Sender | None, key: str) -> Message:
    return Message(key=f"{PLUGIN_KEY_PREFIX}{key}", text=text, sender=by)
