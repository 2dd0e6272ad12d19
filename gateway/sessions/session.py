"""One conversation with an agent. Every change to it goes through a method here."""

import math
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Concatenate, Literal, ParamSpec, TypeVar

from gateway.base.events import EventBus
from gateway.base.redaction import Redactor
from gateway.base.tasks import call_unblocking
from gateway.config.model import Config
from gateway.contract.agent_events import Asked, McpRequest
from gateway.contract.agent_requests import McpReply
from gateway.contract.backend import Capability, Conversation, LaunchError
from gateway.contract.extension import GraceExpired, SessionChanged, UserError
from gateway.contract.messages import Sender
from gateway.contract.settings import Permissions, is_looser
from gateway.contract.views import (
    Address,
    HistoryEntry,
    SessionDetails,
    SessionSummary,
    SessionView,
    TotalUsage,
)
from gateway.host.results import Exit
from gateway.hosts.workspace import Workspace
from gateway.outbox.outbox import Outbox
from gateway.outbox.progress import ProgressMessages
from gateway.sessions import views
from gateway.sessions.durable_state import DurableState
from gateway.sessions.events import Stepped
from gateway.sessions.launch import Launcher, Spawned
from gateway.sessions.machine import (
    access,
    administration,
    asks,
    background,
    clocks,
    lifecycle,
    prompts,
    recall,
    settings,
    stale,
    timers,
    turns,
)
from gateway.sessions.machine.state import Process, SessionState
from gateway.sessions.machine.step import Step, TaskExpired
from gateway.sessions.machine.transition import Transition, reply_to_tool
from gateway.sessions.message import Message
from gateway.sessions.process import AgentProcess, RolledBack
from gateway.sessions.rights import RightsSource
from gateway.sessions.sleep import SleepWatch
from gateway.store import history, journal, sessions
from gateway.store.database import Connection, Database
from gateway.store.sessions import ListedSession, SessionRecord, StoredSession

P = ParamSpec("P")
T = TypeVar("T")

_MAX_PINNED = 50
_EXIT_TIMEOUT = 20.0


class Session:
    """The interface to a session's machine: each input is a method, and one stored step.

    `gateway.contract.sessions.Session` documents the members that plugins get.
    """

    def __init__(
        self,
        stored: StoredSession,
        *,
        db: Database,
        outbox: Outbox,
        progress: ProgressMessages,
        launcher: Launcher,
        rights: RightsSource,
        make_process: Callable[["Session"], AgentProcess],
        bus: EventBus,
        redact: Redactor,
    ) -> None:
        self.id = stored.record.id
        self._db, self._outbox, self._progress = db, outbox, progress
        self._launcher, self._bus, self._redact = launcher, bus, redact
        self._current, self._caught_up, self._http_calls = stored.current, False, 0
        self._rights = rights
        #: Since when a turn has been at work, by the clock that stops while the machine sleeps.
        self._working_since: float | None = None
        self._durable = DurableState(stored, db, outbox, launcher, bus, redact, self._after_step)
        self._view = views.view(self._new_step(), redact)
        self._sleep = SleepWatch()
        self._process = make_process(self)
        self._process.send(stored.unsent)

    def __repr__(self) -> str:
        return f"<Session {self.id}>"

    # The way of a message

    async def submit(
        self, message: Message, author: str, title: str = "", *, notice: str = ""
    ) -> None:
        """Take a message from the inbox. `notice` is posted with it, if it is accepted.

        The message is held, and `transition.advance` releases it as soon as the agent may have it.
        """

        def submit(step: Step) -> None:
            access.submit(step, message, author, self._redact(title))
            if notice:
                step.post(notice, silent=True)

        await self._step(submit)

    async def read_output(self, lines: Sequence[bytes], offset: int, rollbacks: int) -> None:
        """Take the agent's output up to `offset`, unless there has been a rollback meanwhile."""

        def read(transition: Transition) -> None:
            self.check_rollbacks(rollbacks)
            transition.read(lines, offset)

        await self._durable.apply(self._begin_step, read, replayable=True)

    async def _step(
        self, change: Callable[Concatenate[Step, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Apply one of the machine's inputs, store the result, and then call `_after_step`."""
        return await self._durable.apply(
            self._begin_step, lambda t: change(t.step, *args, **kwargs)
        )

    def _begin_step(self) -> Step:
        step = self._new_step()
        if self._working_since is not None:
            since, self._working_since = self._working_since, time.monotonic()
            stale.discount(step, self._working_since - since)
        return step

    def _after_step(self, step: Step, lines: list[tuple[int, bytes]]) -> None:
        """Pass a step's lines on to the agent, and tell the observers."""
        now = self._new_step()
        working = self._caught_up and self._state.turn and not self._state.asks
        self._working_since = time.monotonic() if working else None
        before, self._view = self._view, views.view(now, self._redact)
        self._process.send(lines)
        self._process.ensure_running()
        self._progress.update(self.id, views.work(now))
        self._bus.publish(Stepped(self.id, step.streamed))
        if self._view != before:
            self._bus.publish(SessionChanged(self._view))
        for effect in step.effects:
            if isinstance(effect, TaskExpired):
                self._bus.publish(GraceExpired(self._view, effect.task))

    def _new_step(self) -> Step:
        """A `Step` of the present state and time, to change or to ask the machine about."""
        return Step(
            record=self.record,
            state=self._state,
            policy=self._durable.policy,
            now=time.time(),
            rights_for=self._rights.rights,
            current=self._current,
            caught_up=self._caught_up,
            serving_http_call=self._http_calls > 0,
        )

    # What anybody may see

    @property
    def _state(self) -> SessionState:
        return self._durable.state

    @property
    def record(self) -> SessionRecord:
        return self._durable.record

    @property
    def view(self) -> SessionView:
        return self._view

    @property
    def summary(self) -> SessionSummary:
        used_at = self._state.used_at or self.record.created_at
        listed = ListedSession(self.record, self._current, self._state.unread, used_at)
        return views.summary(listed, self._view.state)

    @property
    def details(self) -> SessionDetails:
        return views.details(self._new_step())

    @property
    def workspace(self) -> Workspace:
        return self._launcher.workspace(self.record)

    @property
    def open_asks(self) -> list[views.AskView]:
        return views.asks(self._new_step())

    @property
    def turn_text(self) -> views.TurnText | None:
        turn = self._state.turn
        return views.TurnText(turn.draft, turn.last_text) if turn else None

    @property
    def current(self) -> bool:
        """Whether the session's chat is on it."""
        return self._current

    @property
    def private(self) -> bool:
        return self._state.private

    @property
    def has_messages(self) -> bool:
        return bool(self._state.messages)

    @property
    def is_busy(self) -> bool:
        """Whether there is a turn, or a message that is not settled."""
        return bool(self._state.turn or self._state.messages)

    def is_open_to(self, user: str | None) -> bool:
        """Whether this person may prompt the session's agent, once the chat is on it."""
        step = self._new_step()
        return step.rights.is_admin(user) or access.agent_is_shared(step)

    def can(self, capability: Capability) -> bool:
        return capability in self._durable.policy.capabilities

    def needs_restart_under(self, config: Config) -> bool:
        policy = self._launcher.policy(self.record, config)
        return settings.outdated(replace(self._new_step(), policy=policy))

    async def until(self, condition: Callable[[], object], seconds: float | None = None) -> bool:
        """Whether `condition` came true in time. It is looked at after each step."""
        return await self._durable.until(condition, seconds)

    async def history(self, limit: int, before: int | None = None) -> Sequence[HistoryEntry]:
        return await self._db.read(history.latest, self.id, limit, before)

    async def usage(self) -> TotalUsage:
        return await self._db.read(history.usage_of, self.id)

    async def conversations(self) -> Sequence[tuple[Conversation, str | None]]:
        try:
            backend, launch = self._launcher.launch_for(self.record)
            found = await call_unblocking(backend.conversations, launch)
        except (LaunchError, OSError) as error:
            raise UserError(str(error)) from None

        def holders(db: Connection) -> list[str | None]:
            home = backend.home(launch)
            held = (sessions.holding(db, backend.name, home, c.resume_id) for c in found)
            return [record.id if record else None for record in held]

        return list(zip(found, await self._db.read(holders), strict=True))

    # What people do

    async def stop(self, work_id: str | None = None) -> bool:
        def stop(step: Step) -> bool:
            if work_id is not None and views.work_id(step.state) != work_id:
                raise UserError("That turn is already over.")
            return prompts.stop(step)

        return await self._step(stop)

    async def kill(self, work_id: str | None = None) -> bool:
        """`stop`, for when no step can be stored: it ends the agent. Whether there was a turn."""
        if not (self.is_busy and self.launch_id) or work_id not in (
            None,
            views.work_id(self._state),
        ):
            return False
        await self._process.kill(self.launch_id)
        return True

    async def stop_task(self, task_id: str) -> str:
        return await self._step(background.stop, task_id)

    async def withdraw(self, sender_id: str | None = None) -> int:
        def theirs(message: Message) -> bool:
            return sender_id is None or bool(message.sender and message.sender.id == sender_id)

        return await self._step(prompts.withdraw, theirs)

    async def revise(self, edit: Message, text: str) -> bool:
        """Apply an edit to a message that the agent has not seen yet. Whether there was one."""
        return await self._step(prompts.revise, edit, text)

    async def recall(self, key: str) -> bool:
        """Put a message back in the inbox, unless the agent has acted on it. Whether it was."""
        return bool(self._state.messages) and await self._step(recall.recall, key)

    def has_command(self, name: str) -> bool:
        """Whether the agent has listed this among its own slash commands."""
        return name in self._state.commands

    async def answer(self, token: str, choice: str, by: Sender, *, admin: bool) -> str:
        def answer(step: Step) -> str:
            take = partial(asks.pressed, step, token, choice, by, admin)
            return access.answer(step, token, choice, by, admin, take)

        return await self._step(answer)

    async def decide_parked(self, token: str, run: bool, by: Sender, *, admin: bool) -> None:
        await self._step(access.decide_parked, token, run, by, admin)

    async def answer_in_words(self, keys: list[str], text: str, by: Sender, *, admin: bool) -> bool:
        """Take a message as the answer to an open question or plan. Whether there was one."""
        return bool(self._state.asks) and await self._step(asks.typed, keys, text, by, admin)

    async def answer_as_operator(
        self, token: str, choice: str | None, text: str | None, by: Sender, *, admin: bool
    ) -> str:
        """Answer anybody's ask. A limited key may do that too, though it is no `admin`."""

        def answer(step: Step) -> str:
            take = partial(asks.answer_as_operator, step, token, choice, text, by)
            return access.answer(step, token, choice, by, admin, take)

        return await self._step(answer)

    async def compact(self, instructions: str, by: Sender, *, key: str) -> None:
        if not self.can(Capability.COMPACT):
            raise UserError("This agent cannot compact its context.")
        text = f"/compact {instructions}".strip()
        await self.submit(
            Message(key=key, text=text, sender=by, command=True, queued=True), by.name
        )

    async def close(self, purpose: str = "close it") -> None:
        await self._step(administration.close, purpose)
        await self._require_exit()

    async def set_model(self, model: str | None) -> None:
        await self._step(Step.update, model=model)

    async def set_permissions(
        self, permissions: Permissions, *, admin: bool, by: Sender | None = None
    ) -> None:
        if admin and not self.private:
            stricter = is_looser(self._durable.policy.permissions, permissions)
            await self._rights.set_limit(self.record.address, permissions if stricter else None)
        await self._step(access.choose_permissions, permissions, by, admin)

    async def rename(self, title: str) -> None:
        title = " ".join(title.split())
        if not 0 < len(title) <= 100:
            raise UserError("A title is 1 to 100 characters.")
        await self._step(Step.update, title=title, title_by_user=True)

    async def pin(self, pinned: bool) -> None:
        if not pinned:
            return await self._step(Step.update, pinned_at=None)
        if not self.record.pinned_at and await self._db.read(sessions.pinned) >= _MAX_PINNED:
            raise UserError(f"{_MAX_PINNED} sessions are pinned already. Unpin one first.")
        return await self._step(lambda step: step.update(pinned_at=step.now, archived_at=None))

    # What the gateway does

    async def post(self, text: str, *, silent: bool = False, key: str | None = None) -> None:
        """Tell the session's chat something, in Markdown."""
        await self._step(Step.post, text, silent=silent, key=key)

    async def set_private(self, private: bool) -> None:
        if private != self.private:
            await self._step(prompts.set_private, private)

    async def refresh(self) -> None:
        """Take note of a changed config, or of changed rights."""
        if not self._durable.deleted:
            self._durable.refresh_policy()
            await self._step(lambda _: None)

    # For `SessionManager`

    async def recover(self) -> None:
        """Carry on from where the previous gateway was."""
        await self._step(stale.forget_restored_calls)
        if self._state.asks:
            await self._step(asks.withdraw_orphans)

    async def set_current(self, current: bool) -> None:
        if current != self._current:
            self._current = current
            await self.refresh()

    async def limit_permissions(self, limit: Permissions) -> None:
        if is_looser(self._view.permissions, limit):
            await self._step(Step.update, permissions=limit)

    async def enter_chat(self, to: Address, user: str | None) -> None:
        await self._durable.apply(
            self._new_step,
            lambda transition: administration.move(transition.step, to, user),
            also=lambda db: sessions.make_current(db, self.id, to),
        )

    async def set_chat(self, chat: str) -> None:
        """The platform has given the session's chat a new id."""
        await self._step(Step.update, chat=chat)

    async def reset(self) -> None:
        await self._step(prompts.reset)

    async def archive(self, cause: str) -> None:
        await self._durable.apply(
            self._new_step,
            lambda transition: administration.archive(transition.step, cause),
            also=lambda db: sessions.leave_chat(db, self.id),
        )

    async def discard_work(self) -> None:
        """Drop every message, and wait for the process to end."""
        await self._step(administration.discard)
        await self._require_exit()

    async def erase(self) -> None:
        def erase(db: Connection) -> None:
            sessions.delete(db, self.id)
            journal.finish(db, "delete", self.id)

        await self._durable.apply(self._new_step, lambda _: None, also=erase)
        self._durable.mark_deleted()

    async def _require_exit(self) -> None:
        if not await self.until(lambda: not self.launch_id, _EXIT_TIMEOUT):
            raise UserError("The session's agent has not ended yet. Try again in a moment.")

    # For the gateway's tools

    @property
    def grants(self) -> tuple[str, ...]:
        """The rules that people have added with "Allow for session"."""
        return tuple(self._state.grants)

    @property
    def tools_token(self) -> str | None:
        return self._state.process.tools_token if self._state.process else None

    def has_asked(self, ask_id: str) -> bool:
        return ask_id in self._state.asks or ask_id in self._state.tool_decisions

    async def ask(self, asked: Asked) -> bool:
        """Have a person approve a call of one of the gateway's tools, unless one already has."""
        await self._step(asks.opened, replace(asked, background=not self._state.turn), True)
        await self.until(lambda: asked.id not in self._state.asks)
        return self._state.tool_decisions.get(asked.id, False)

    async def reply(self, call_id: str, text: str, files: Sequence[Path]) -> None:
        """The agent speaks through a tool."""
        copies = await self._outbox.copy_files(self.record.address, self.workspace, files)
        await self._step(turns.replied, call_id, text, copies)

    @asynccontextmanager
    async def serving_http_call(self) -> AsyncIterator[None]:
        """The agent waits for one of the gateway's tools, which does not count as silence."""
        self._http_calls += 1
        try:
            yield
        finally:
            self._http_calls -= 1
            if not self._durable.deleted:
                await self._step(timers.tool_call_ended)

    # For `AgentProcess` and `ProcessPool`

    @property
    def launch_id(self) -> str | None:
        """The host's name for the agent's process, if there is one."""
        return self._state.process.launch_id if self._state.process else None

    @property
    def process_stopping(self) -> bool:
        return bool(self._state.process and self._state.process.stop_reason)

    @property
    def survivors_ignored(self) -> bool:
        return bool(self._state.process and self._state.process.survivors_ignored)

    @property
    def output_offset(self) -> int:
        return self._state.process.offset if self._state.process else 0

    @property
    def stored_offset(self) -> int:
        """The host need not keep output before this."""
        return self._durable.stored_offset

    @property
    def caught_up(self) -> bool:
        """Whether the output has been read up to the present. Until then, no timer runs."""
        return self._caught_up

    @property
    def rollbacks(self) -> int:
        """How often a failed step has put the session back to what is stored."""
        return self._durable.rollbacks

    @property
    def next_deadline(self) -> float:
        return (self._caught_up and timers.next_deadline(self._new_step())) or math.inf

    @property
    def tool_requests(self) -> Mapping[str, McpRequest]:
        return self._state.tool_requests

    @property
    def evictable(self) -> bool:
        return timers.is_evictable(self._new_step())

    @property
    def quiet_since(self) -> float | None:
        return self._state.quiet_since

    def check_rollbacks(self, expected: int) -> None:
        if self.rollbacks != expected:
            raise RolledBack("a step failed, so the output is read again from the stored offset")

    async def process_started(self, spawned: Spawned) -> None:
        self._durable.refresh_policy()  # A reload may have come before its `refresh`.
        launch = spawned.launch
        process = Process(
            launch_id=spawned.launch_id,
            pid=spawned.pid,
            backend=spawned.backend.name,
            home=spawned.backend.home(launch),
            fingerprint=spawned.fingerprint,
            model=launch.agent.model,
            permissions=launch.agent.permissions,
            started_at=time.time(),
            resumed=launch.resume_id is not None,
            tools_token=launch.tools_token,
        )
        await self._durable.apply(self._new_step, lambda t: t.begin(process, spawned.codec))
        self._caught_up = True

    async def process_not_started(self, why: str) -> None:
        await self._step(lifecycle.not_started, why)

    async def process_exited(self, exit: Exit) -> None:
        await self._step(lifecycle.exited, exit)

    def input_written(self, seq: int) -> None:
        self._durable.mark_written(seq)

    async def output_caught_up(self) -> None:
        """Reading has reached the present, after a restart."""
        self._caught_up = True
        await self._step(timers.restart_clocks)

    def output_interrupted(self) -> None:
        self._caught_up = False

    def watch_for_sleep(self) -> None:
        """From now on `discount_sleep` is called often, so a long gap means sleep."""
        self._sleep.reset()

    async def discount_sleep(self) -> None:
        if seconds := self._sleep.check():
            await self._step(clocks.slept, seconds)

    async def tick(self) -> None:
        await self.discount_sleep()
        await self._step(timers.tick)

    async def reply_to_tool(self, reply: McpReply) -> None:
        await self._step(reply_to_tool, reply)

    async def evict(self) -> None:
        """End the process to make room for another, if that costs nothing."""
        await self.discount_sleep()
        await self._step(timers.evict)

    async def end_process(self, reason: Literal["host", "shutdown"], timeout: float) -> None:
        await self._step(lifecycle.end, reason)
        await self.until(lambda: not self.launch_id, timeout)

    async def output_lost(self) -> None:
        """The rest of the agent's output will never be read."""
        await self._step(lifecycle.end, "unreadable")

    async def ignore_survivors(self) -> None:
        """Stop waiting for processes that cannot be ended."""
        await self._step(lifecycle.ignore_survivors)
