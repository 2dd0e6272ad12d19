"""Finding sessions, and keeping track of which one each chat is on."""

import asyncio
import time
from typing import Any

from gateway.app.context import Context
from gateway.base.bus import Stepped
from gateway.config import changes
from gateway.contract.extension import NotFound
from gateway.contract.views import Address
from gateway.sessions.commit import Committer
from gateway.sessions.launch import Launcher
from gateway.sessions.machine import asks
from gateway.sessions.machine.state import SessionState
from gateway.sessions.machine.step import Step
from gateway.sessions.machine.transition import Transition
from gateway.sessions.session import Runner
from gateway.sessions.supervisor import Supervisor
from gateway.store import ceilings, journal, outbox, sessions
from gateway.store.database import Connection
from gateway.store.sessions import Session

_UNLOAD_AFTER = 3600


class Registry:
    def __init__(
        self, context: Context, launcher: Launcher, committer: Committer, supervisor: Supervisor
    ) -> None:
        self._context, self._db = context, context.db
        self._launcher, self._committer, self._supervisor = launcher, committer, supervisor
        self.loaded: dict[str, Runner] = {}
        self._asked_for_at: dict[str, float] = {}
        self._current: dict[Address, Runner] = {}
        self._arranging = asyncio.Lock()
        context.bus.listen(Stepped, self._stepped)

    async def start(self) -> None:
        for session in await self._db.read(sessions.active):
            runner = await self.get(session)
            if runner.state.asks:
                await runner.step(asks.withdraw_orphans)
            self._supervisor.attend(runner)

    def active(self) -> list[Runner]:
        return [runner for runner in self.loaded.values() if runner.view.state != "stopped"]

    def on_show(self, session: str) -> tuple[Address, SessionState] | None:
        runner = self.loaded.get(session)
        return (runner.session.address, runner.state) if runner and runner.current else None

    async def find(self, session: str) -> Runner | None:
        if session not in self.loaded and (stored := await self._db.read(_load, session)):
            # Somebody else may have loaded it while we read.
            runner = Runner(self._context, self._launcher, self._committer, *stored)
            self.loaded.setdefault(session, runner)
        if session in self.loaded:
            self._asked_for_at[session] = time.monotonic()
        return self.loaded.get(session)

    async def get(self, session: str) -> Runner:
        if runner := await self.find(session):
            return runner
        raise NotFound(f"There is no session {session}.")

    async def current(self, at: Address) -> Runner | None:
        if runner := self._current.get(at):
            return await self.get(runner.id)
        async with self._arranging:
            return await self._look_up(at)

    async def of_chat(self, at: Address, owner: str | None, agent: str | None = None) -> Runner:
        """The chat's session, which is created if it has none."""
        if runner := await self.current(at):
            return runner
        async with self._arranging:
            chosen = {"agent": agent, "agent_chosen": True} if agent else {}
            return await self._look_up(at) or await self._create(
                at, "create", "first message", owner=owner, **chosen
            )

    async def branch(self, at: Address, parent: Address, owner: str) -> None:
        """Give a thread that has no session one with the settings of the chat that it grew from."""
        if await self.current(at) or not (model := await self.current(parent)):
            return
        await self._db.write(lambda db: ceilings.put(db, at, ceilings.of(db, parent)))
        kept = ("agent", "agent_chosen", "workspace", "model", "permissions")
        settings = {name: getattr(model.session, name) for name in kept}
        await self.create(at, "create", "new thread", owner=owner, **settings)

    async def create(self, at: Address, action: str, cause: str, **fields: Any) -> Runner:
        """Put the chat on a new session. A repeat of the same `request` makes no second one."""
        async with self._arranging:
            if made := await self._db.read(sessions.made_by, fields.get("request") or ""):
                return await self.get(made.id)
            return await self._create(at, action, cause, **fields)

    async def switch(self, runner: Runner, to: Address) -> None:
        """Put a chat on an existing session, which leaves any other chat."""

        def arrive(transition: Transition) -> None:
            transition.step.amend(channel=to.channel, chat=to.chat, archived_at=None)
            mark_read(transition.step)

        async with self._arranging:
            left = runner.session.address
            await runner.transact(arrive, also=lambda db: sessions.make_current(db, runner.id, to))
            self._vacate(left, runner)
            await self._seat(runner, to)

    async def unseat(self, runner: Runner) -> None:
        """Its chat gets a new session with the next message."""
        async with self._arranging:
            await self._db.write(sessions.leave_chat, runner.id)
            self._vacate(runner.session.address, runner)
            runner.current = False

    async def move_chat(self, old: Address, new: Address) -> None:
        for session in await self._db.read(sessions.in_chat, old):
            runner = await self.get(session)
            if runner.current:
                await self.switch(runner, new)
            else:
                await runner.step(Step.amend, chat=new.chat)
        await self._db.write(outbox.move, old, new)

    def unload(self, runner: Runner) -> None:
        self.loaded.pop(runner.id, None)
        self._asked_for_at.pop(runner.id, None)
        self._vacate(runner.session.address, runner)

    def unload_forgotten(self) -> None:
        long_ago = time.monotonic() - _UNLOAD_AFTER
        for runner in list(self.loaded.values()):
            if runner.view.state == "stopped" and self._asked_for_at[runner.id] < long_ago:
                self.unload(runner)

    async def _look_up(self, at: Address) -> Runner | None:
        if at not in self._current and (session := await self._db.read(sessions.current, at)):
            self._current[at] = await self.get(session.id)
        return self._current.get(at)

    async def _create(self, at: Address, action: str, cause: str, **fields: Any) -> Runner:
        now = time.time()
        fields = {"agent": self._context.config.agent_of(at.channel)} | fields
        session = Session(
            id=sessions.new_id(),
            channel=at.channel,
            chat=at.chat,
            created_at=now,
            updated_at=now,
            **fields,
        )

        def store(db: Connection) -> None:
            sessions.save(db, session)
            sessions.make_current(db, session.id, at)
            journal.add(db, action, session.id, cause)

        await self._db.write(store)
        runner = await self.get(session.id)
        await self._seat(runner, at)
        return runner

    async def _seat(self, runner: Runner, at: Address) -> None:
        ceiling = await self._db.read(ceilings.of, at)
        if ceiling and changes.is_looser(runner.view.permissions, ceiling):
            await runner.step(Step.amend, permissions=ceiling)
        self._current[at] = runner
        for other in list(self.loaded.values()):
            if other.current != (other is runner) and other.session.address == at:
                other.current = other is runner
                await other.refresh()

    def _vacate(self, at: Address, runner: Runner) -> None:
        if self._current.get(at) is runner:
            del self._current[at]

    def _stepped(self, event: Stepped) -> None:
        if runner := self.loaded.get(event.session):
            self._supervisor.attend(runner)


def mark_read(step: Step) -> None:
    step.state.unread, step.state.read_at = None, max(step.state.read_at, step.now)


def _load(
    db: Connection, session_id: str
) -> tuple[Session, str | None, list[tuple[int, bytes]], bool] | None:
    if not (session := sessions.get(db, session_id)):
        return None
    return (
        session,
        sessions.state(db, session_id),
        sessions.owed_writes(db, session_id),
        sessions.is_current(db, session_id),
    )
