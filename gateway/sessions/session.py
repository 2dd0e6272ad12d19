"""One session in memory. Every change to it is a step, and a step is one transaction."""

import asyncio
import base64
import logging
import math
import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from gateway.app.context import Context
from gateway.base import serial
from gateway.base.bus import Stepped
from gateway.contract.agent_requests import Image
from gateway.contract.backend import Codec
from gateway.contract.extension import GraceExpired, SessionChanged, UserError
from gateway.contract.views import SessionView, TaskView
from gateway.sessions import launch as launching
from gateway.sessions.commit import Commit, Committer
from gateway.sessions.launch import Launcher
from gateway.sessions.machine import background, lifecycle
from gateway.sessions.machine.state import SessionState
from gateway.sessions.machine.step import Expired, Step
from gateway.sessions.machine.transition import Transition, phase, typing
from gateway.store import sessions
from gateway.store.database import Connection
from gateway.store.sessions import Session

log = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")

_UNSTORED_OUTPUT = 2**20


class Runner:
    state: SessionState
    stored_offset: int
    _codec: Codec | None

    def __init__(
        self,
        context: Context,
        launcher: Launcher,
        committer: Committer,
        session: Session,
        stored: str | None,
        owed: list[tuple[int, bytes]],
        current: bool,
    ) -> None:
        self._context, self._launcher, self._committer = context, launcher, committer
        self.id, self.session, self.current = session.id, session, current
        self.policy = launcher.policy(session)
        #: Whether the process's output has been read up to the present.
        self.live = False
        self.deleted = False
        #: How often a failed step has put the session back to what is stored.
        self.rollbacks = 0
        self.warned_of_crowd = False
        self._calls_over_http = 0
        self._images: dict[str, Image] = {}
        #: Lines that are stored, and that the host may not have yet.
        self.owed = deque(owed)
        self._stored = stored or "{}"
        self._changed = asyncio.Condition()
        self._restore()
        self.view = self._look()

    def __repr__(self) -> str:
        return self.id

    def peek(self) -> Step:
        """The present, for questions to the machine. Nothing done to it is stored."""
        return Step(
            session=self.session,
            state=self.state,
            policy=self.policy,
            now=time.time(),
            current=self.current,
            live=self.live,
            serving=self._calls_over_http > 0,
        )

    @asynccontextmanager
    async def serving_a_call(self) -> AsyncIterator[None]:
        """The agent is waiting for us, which is not its silence."""
        self._calls_over_http += 1
        try:
            yield
        finally:
            self.state.heard_at = time.time()
            self._calls_over_http -= 1
            await self.refresh()

    async def step(
        self, change: Callable[Concatenate[Step, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Apply one of the machine's inputs. If it raises `UserError`, it has changed nothing."""
        return await self.transact(lambda transition: change(transition.step, *args, **kwargs))

    async def refresh(self) -> None:
        """Take note of a changed config, or of a change of `current`."""
        self.policy = self._launcher.policy(self.session)
        await self.transact(lambda _: None)

    async def until(self, condition: Callable[[], object], seconds: float | None = None) -> bool:
        """Whether `condition` came true in time. It never sees a step that is half done."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds), self._changed:
                await self._changed.wait_for(condition)
                return True
        return False

    async def transact(
        self,
        change: Callable[[Transition], T],
        *,
        also: Callable[[Connection], object] | None = None,
        replayable: bool = False,
    ) -> T:
        """A `replayable` change comes from the spool, and is stored only if it has effects."""
        async with self._changed:
            if self.deleted:
                raise UserError("That session has been deleted.")
            transition = Transition(self.peek(), self._codec)
            try:
                result = change(transition)
                await self._complete(transition)
            except UserError:
                raise
            except BaseException:
                self._roll_back()
                raise
            self._codec = transition.codec if self.state.process else None
            eventful = transition.eventful or transition.step.session is not self.session
            if not replayable or eventful or self._unstored() > _UNSTORED_OUTPUT:
                await self._store(transition, also)
            else:
                self._announce(transition.step)
            return result

    async def _complete(self, transition: Transition) -> None:
        step = transition.step
        binding = (
            step.session.backend or "",
            step.session.home or "",
            step.session.resume_id or "",
        )
        if step.session.resume_id not in (None, self.session.resume_id) and (
            holder := await self._context.db.read(sessions.holding, *binding)
        ):
            lifecycle.binding_taken(step, holder.id)
        # Kept from step to step: a message can be held through thousands of streamed words.
        wanted = [i for m in step.state.held for i in m.images] if step.state.process else []
        if self._images.keys() != {path for path, _ in wanted}:
            self._images = await asyncio.to_thread(_load_images, wanted) if wanted else {}
        step.images = self._images
        transition.finish()

    async def _store(
        self, transition: Transition, also: Callable[[Connection], object] | None
    ) -> None:
        step, process = transition.step, self.state.process
        try:
            if process and self._codec:
                process.codec = self._codec.snapshot()
            state = serial.dump(self.state)
        except BaseException:
            self._roll_back()
            raise
        renamed = step.session != self.session
        if state == self._stored and not (renamed or step.effects or also):
            return self._announce(step)
        unsent = self.owed or transition.writes
        commit = Commit(
            step=step,
            state=state,
            renamed=renamed,
            writes=transition.writes if process else [],
            written=unsent[0][0] - 1 if process and unsent else math.inf,
            also=also,
        )
        storing = asyncio.ensure_future(self._context.db.write(self._committer, commit))
        try:
            await asyncio.shield(storing)
        finally:  # Even if our caller is cancelled, memory must end up agreeing with the disk.
            if not storing.done():
                await asyncio.wait([storing])
            if storing.cancelled() or storing.exception():
                self._roll_back()
            else:
                self._accept(commit)

    def _accept(self, commit: Commit) -> None:
        process = self.state.process
        self._stored, self.stored_offset = commit.state, process.offset if process else 0
        if commit.renamed:
            self.session = commit.step.session
            self.policy = self._launcher.policy(self.session)
        if not process:
            self.owed.clear()
        self.owed += commit.writes
        self._announce(commit.step)

    def _roll_back(self) -> None:
        self._restore()
        self.rollbacks += 1
        self._changed.notify_all()

    def _restore(self) -> None:
        try:
            self.state = serial.load(SessionState, self._stored)
        except ValueError:
            log.exception("session %s: its state is unreadable, and starts afresh", self.id)
            self.state, self._stored = SessionState(), "{}"
        process = self.state.process
        self.stored_offset = process.offset if process else 0
        self._codec = None
        if process:
            try:
                backend = self._context.plugins.backend(process.backend)
                self._codec = backend.restore(process.codec) if backend else None
            except Exception:
                log.exception("session %s: its codec cannot be restored", self.id)
            if not self._codec:
                process.ending = process.ending or "settings"

    def _unstored(self) -> int:
        return self.state.process.offset - self.stored_offset if self.state.process else 0

    def _announce(self, step: Step) -> None:
        bus, before = self._context.bus, self.view
        self.view = self._look()
        self._changed.notify_all()
        bus.publish(Stepped(self.id, step.streamed))
        if self.view != before:
            bus.publish(SessionChanged(self.view))
        for effect in step.effects:
            if isinstance(effect, Expired):
                bus.publish(GraceExpired(self.view, effect.task))

    def _look(self) -> SessionView:
        step, state = self.peek(), self.state
        tasks = tuple(
            TaskView(
                id=key,
                kind=task.kind,
                description=self._context.redact(task.description),
                note=self._context.redact(task.note),
                started_at=task.started_at,
                grace_ends_at=background.grace_ends(task, self.policy.timers),
                expired=task.expired,
            )
            for key, task in state.tasks.items()
        )
        return SessionView(
            id=self.id,
            address=self.session.address,
            agent=self.session.agent,
            workspace=launching.workspace(self._context.config, self.session),
            permissions=step.permissions,
            state=phase(state),
            typing=typing(state),
            pid=state.process.pid if state.process else None,
            background=tasks,
            restart_pending=lifecycle.outdated(step),
            requester=state.requester,
            last_message=state.last_source,
        )


def _load_images(wanted: list[tuple[str, str]]) -> dict[str, Image]:
    images = {}
    for path, media_type in wanted:
        with suppress(OSError):  # The prompt names the file, so the agent will say that it is gone.
            images[path] = Image(media_type, base64.b64encode(Path(path).read_bytes()).decode())
    return images
