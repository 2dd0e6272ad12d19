"""One conversation with an agent. Every change to it goes through a method here."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from gateway.base import serial
from gateway.base.events import EventBus
from gateway.base.redaction import Redactor
from gateway.base.tasks import Tasks, call_unblocking
from gateway.config.model import Config
from gateway.contract.backend import Capability, Conversation, LaunchError
from gateway.contract.extension import GraceExpired, NotFound, SessionChanged, UserError
from gateway.contract.messages import Sender
from gateway.contract.settings import Permissions, is_looser
from gateway.contract.turns import TurnRecord, TurnStep
from gateway.contract.views import (
    Address,
    HistoryEntry,
    SessionDetails,
    SessionSummary,
    SessionView,
    TotalUsage,
)
from gateway.hosts.workspace import Workspace
from gateway.outbox.outbox import Outbox
from gateway.outbox.progress import ProgressMessages
from gateway.plugins.hooks import Hooks
from gateway.sessions import views
from gateway.sessions.checkpointer import Checkpointer
from gateway.sessions.durable_state import DurableState
from gateway.sessions.events import Stepped
from gateway.sessions.files import SessionFiles
from gateway.sessions.launch import Launcher
from gateway.sessions.machine import (
    access,
    added_context,
    administration,
    asks,
    background,
    denials,
    early_start,
    follow_ups,
    prompts,
    recall,
    settings,
    skills,
    stale,
    status,
    tool_uses,
)
from gateway.sessions.machine.state import SessionState
from gateway.sessions.machine.state import work_id as work_id_of
from gateway.sessions.machine.step import Step, TaskExpired
from gateway.sessions.message import Message
from gateway.sessions.process import AgentProcess
from gateway.sessions.process_state import ProcessState
from gateway.sessions.rights import RightsSource
from gateway.sessions.roles import ChildRole, ParentRole
from gateway.sessions.rule_book import RuleBook
from gateway.sessions.sleep import SleepWatch
from gateway.sessions.stepper import Stepper
from gateway.sessions.tool_calls import ToolCalls
from gateway.store import choices, history, journal, sessions, turns
from gateway.store.database import Connection, Database
from gateway.store.rules import SavedRule
from gateway.store.sessions import ListedSession, SessionRecord, StoredSession

_MAX_PINNED = 50
_EXIT_TIMEOUT = 20.0


class Session:
    """The interface to a session's machine: each input is a method, and one stored step.

    The inputs from its agent are on `process`, those from the gateway's tools on `tools`, and
    those from other sessions on `as_parent` and `as_child`.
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
        hooks: Hooks,
        rights: RightsSource,
        rules: RuleBook,
        sleep: SleepWatch,
        make_process: Callable[["Session"], AgentProcess],
        checkpoint_tasks: Tasks,
        bus: EventBus,
        redact: Redactor,
    ) -> None:
        self.id = stored.record.id
        self._db, self._outbox, self._progress = db, outbox, progress
        self._launcher, self._bus, self._redact = launcher, bus, redact
        self._durable = DurableState(
            stored, db, outbox, launcher, rules, bus, redact, self._after_step
        )
        self._rights, self._rules, self._hooks = rights, rules, hooks
        self._steps = Stepper(self._durable, rights, sleep, current=stored.current)
        self.process = ProcessState(self._steps)
        self.tools = ToolCalls(self._steps, outbox, launcher)
        self.as_parent, self.as_child = ParentRole(self._steps), ChildRole(self._steps)
        self.checkpoints = Checkpointer(self._steps, launcher, progress, checkpoint_tasks)
        self._view = views.view(self._steps.peek(), redact)
        self._agent = make_process(self)
        self._agent.send(stored.unsent)

    def __repr__(self) -> str:
        return f"<Session {self.id}>"

    # The way of a message

    async def submit(
        self, message: Message, author: str, title: str = "", *, notice: str = ""
    ) -> None:
        """Take a message from the inbox. `notice` is posted with it, if it is accepted.

        The message is held, and `transition.advance` releases it as soon as the agent may have it.
        An archived session leaves the archive for it.
        """

        def submit(step: Step) -> None:
            access.submit(step, message, author, self._redact(title))
            early_start.follow(step)
            step.update(archived_at=None)
            if notice:
                step.post(notice, silent=True)

        await self._hooks.before_prompt(self._view, message.sender)
        await self._steps.run(submit)

    def _after_step(self, step: Step, lines: list[tuple[int, bytes]]) -> None:
        """Pass a step's lines on to the agent, and tell the observers."""
        self._steps.end(step)
        now = self._steps.peek()
        before, self._view = self._view, views.view(now, self._redact)
        self._agent.send(lines)
        self._agent.ensure_running()
        self.checkpoints.ensure_running()
        self._progress.update(self.id, views.work(now), views.receipts_due(now.state))
        self._bus.publish(Stepped(self.id, step.streamed))
        if self._view != before:
            self._bus.publish(SessionChanged(self._view))
        for effect in step.effects:
            if isinstance(effect, TaskExpired):
                self._bus.publish(GraceExpired(self._view, effect.task))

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
        listed = ListedSession(self.record, self._steps.current, self._state.unread, used_at)
        view, in_terminal = self._view, self._launcher.in_terminal(self.record)
        return views.summary(
            listed, view.project, view.workspace, view.state, in_terminal=in_terminal
        )

    @property
    def details(self) -> SessionDetails:
        return views.details(self._steps.peek())

    @property
    def workspace(self) -> Workspace:
        return self._launcher.workspace(self.record)

    @property
    def attachments(self) -> Workspace:
        return self._launcher.attachments(self.record)

    @property
    def files(self) -> SessionFiles:
        return SessionFiles(self.attachments)

    @property
    def skills(self) -> dict[str, str]:
        """The description of each of the user's skills, under its name in a menu."""
        named = skills.by_menu_name(self._steps.peek())
        return {name: self._redact(skill.description) for name, skill in named.items()}

    @property
    def open_asks(self) -> list[views.AskView]:
        return views.asks(self._steps.peek())

    def whole_request(self, token: str) -> str:
        return views.whole_request(self._state, token)

    async def saved_rules(self) -> list[SavedRule]:
        """Those of this session's agent and project."""
        return await self._rules.of(*self._durable.policy.saved_rules_of)

    @property
    def turn_text(self) -> views.TurnText | None:
        return views.turn_text(self._state)

    @property
    def running_tools(self) -> list[str]:
        return [f"{use.name} {use.summary}".strip() for use in tool_uses.running(self._state)]

    @property
    def current(self) -> bool:
        """Whether the session's chat is on it."""
        return self._steps.current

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

    @property
    def awaits_or_owes_report(self) -> bool:
        return self.as_parent.has_children or self.as_child.progress is not None

    async def may_follow_up(self, key: str) -> bool:
        """Whether background work that was begun for this message may yet make the agent speak."""
        await self.until(lambda: True)  # The step that ends such work has then been stored.
        return key in follow_ups.awaited(self._state)

    def is_open_to(self, user: str | None) -> bool:
        """Whether this person may prompt the session's agent, once the chat is on it."""
        return access.is_open_to(self._steps.peek(), user)

    def can(self, capability: Capability) -> bool:
        return capability in self._durable.policy.capabilities

    def needs_restart_under(self, config: Config) -> bool:
        policy = self._launcher.policy(self.record, config)
        return settings.outdated(replace(self._steps.peek(), policy=policy))

    async def until(self, condition: Callable[[], object], seconds: float | None = None) -> bool:
        """Whether `condition` came true in time. It is looked at after each step."""
        return await self._durable.until(condition, seconds)

    async def history(self, limit: int, before: int | None = None) -> Sequence[HistoryEntry]:
        return await self._db.read(history.latest, self.id, limit, before)

    async def turns(self, limit: int) -> Sequence[TurnRecord]:
        await self.checkpoints.wait_for_records()
        return await self._db.read(turns.latest, self.id, limit)

    async def turn(self, turn_id: int) -> TurnRecord:
        await self.checkpoints.wait_for_records()
        if 0 < turn_id < 2**63 and (record := await self._db.read(turns.get, self.id, turn_id)):
            return record
        raise NotFound("That turn is no longer kept.")

    async def steps(self, turn_id: int) -> Sequence[TurnStep]:
        return await self._db.read(turns.steps, self.id, turn_id)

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
            if work_id is not None and work_id_of(step.state) != work_id:
                raise UserError("That turn is already over.")
            return prompts.stop(step)

        return await self._steps.run(stop)

    async def kill(self, work_id: str | None = None) -> bool:
        """`stop`, for when no step can be stored: it ends the agent. Whether there was a turn."""
        launch = self.process.launch_id
        if not (launch and self.is_busy and work_id in (None, work_id_of(self._state))):
            return False
        await self._agent.kill(launch)
        return True

    async def stop_task(self, task_id: str) -> str:
        return await self._steps.run(background.stop, task_id)

    async def withdraw(self, sender_id: str | None = None) -> int:
        def theirs(message: Message) -> bool:
            return sender_id is None or bool(message.sender and message.sender.id == sender_id)

        return await self._steps.run(prompts.withdraw, theirs)

    async def revise(self, edit: Message, text: str) -> bool:
        """Apply an edit to a message that the agent has not seen yet. Whether there was one."""
        return await self._steps.run(prompts.revise, edit, text)

    async def recall(self, key: str) -> bool:
        """Put a message back in the inbox, unless the agent has acted on it. Whether it was."""
        return bool(self._state.messages) and await self._steps.run(recall.recall, key)

    def has_command(self, name: str) -> bool:
        """Whether the agent has listed this among its own slash commands."""
        return name in self._state.commands

    def as_the_agent_spells(self, text: str) -> str:
        """`text`, with a leading //NAME or a menu's name replaced by the agent's command."""
        return skills.as_the_agent_spells(self._steps.peek(), text)

    async def answer(self, token: str, choice: str, by: Sender, *, admin: bool) -> str:
        def answer(step: Step) -> str:
            take = partial(asks.pressed, step, token, choice, by, admin)
            return access.answer(step, token, choice, by, admin, take)

        return await self._steps.run(answer)

    async def decide_parked(self, token: str, run: bool, by: Sender, *, admin: bool) -> None:
        await self._steps.run(access.decide_parked, token, run, by, admin)

    def deniable_cards(self, by: Sender) -> list[str]:
        """The outbox's keys for the cards that this person's reply would deny, oldest first."""
        return denials.deniable_cards(self._steps.peek(), by)

    async def deny_by_reply(self, message_key: str, message: Message, *, plain: bool) -> None:
        """`submit`, for such a reply. A `plain` one is only the person's own words."""
        await self._steps.run(denials.submit_reply, message_key, message, plain)

    async def answer_in_words(self, keys: list[str], text: str, by: Sender, *, admin: bool) -> bool:
        """Take a message as the answer to an open question or plan. Whether there was one."""
        return bool(self._state.asks) and await self._steps.run(asks.typed, keys, text, by, admin)

    async def answer_as_operator(
        self, token: str, choice: str | None, text: str | None, by: Sender, *, admin: bool
    ) -> str:
        """Answer anybody's ask. A limited key may do that too, though it is no `admin`."""

        def answer(step: Step) -> str:
            take = partial(asks.answer_as_operator, step, token, choice, text, by)
            return access.answer(step, token, choice, by, admin, take)

        return await self._steps.run(answer)

    async def compact(self, instructions: str, by: Sender, *, key: str) -> None:
        if not self.can(Capability.COMPACT):
            raise UserError("This agent cannot compact its context.")
        text = f"/compact {instructions}".strip()
        await self.submit(
            Message(key=key, text=text, sender=by, command=True, queued=True), by.name
        )

    async def add_context(self, text: str, *, key: str) -> None:
        await self._steps.run(added_context.add, text, key)

    async def close(self) -> None:
        await self._steps.run(administration.close, "close it")
        await self._require_exit()

    async def lend(self) -> None:
        """`close`, so that a terminal can have the conversation."""
        await self._steps.run(administration.lend)
        await self._require_exit()

    async def set_model(self, model: str | None) -> None:
        await self._steps.run(settings.choose, model=model)

    async def set_effort(self, effort: str | None) -> None:
        await self._steps.run(settings.choose, effort=effort)

    async def set_permissions(
        self, permissions: Permissions, *, admin: bool, by: Sender | None = None
    ) -> None:
        if permissions == "auto" and not self._durable.policy.auto_mode:
            raise UserError("This agent has no auto mode. The nearest is accept-edits.")
        if admin and not self.private:
            stricter = is_looser(self._durable.policy.permissions, permissions)
            await self._rights.set_limit(self.record.address, permissions if stricter else None)
        await self._steps.run(access.choose_permissions, permissions, by, admin)

    async def rename(self, title: str) -> None:
        title = " ".join(title.split())
        if not 0 < len(title) <= 100:
            raise UserError("A title is 1 to 100 characters.")
        await self._steps.run(Step.update, title=title, title_by_user=True)

    async def pin(self, pinned: bool) -> None:
        if not pinned:
            return await self._steps.run(Step.update, pinned_at=None)
        if not self.record.pinned_at and await self._db.read(sessions.pinned) >= _MAX_PINNED:
            raise UserError(f"{_MAX_PINNED} sessions are pinned already. Unpin one first.")
        return await self._steps.run(lambda step: step.update(pinned_at=step.now, archived_at=None))

    # What the gateway does

    async def post(self, text: str, *, silent: bool = False, key: str | None = None) -> None:
        """Tell the session's chat something, in Markdown, even if the session is a child."""
        await self._steps.run(Step.post_always, text, silent=silent, key=key)

    async def set_private(self, private: bool) -> None:
        if private != self.private:
            await self._steps.run(prompts.set_private, private)

    async def refresh(self) -> None:
        """Take note of a changed config, or of changed rights."""
        if not self._durable.deleted:
            self._durable.refresh_policy()
            await self._steps.run(lambda _: None)

    # For `SessionManager`

    async def recover(self) -> None:
        """Carry on from where the previous gateway was."""
        await self._steps.run(stale.forget_restored_calls)
        await self.end_early_start()
        if self._state.asks:
            await self._steps.run(asks.withdraw_orphans)

    def start_early(self, by: Sender) -> bool:
        return self._agent.start_early(by)

    async def end_early_start(self) -> None:
        await self._agent.end_early_start()

    async def set_current(self, current: bool) -> None:
        if current != self._steps.current:
            self._steps.current = current
            await self.refresh()

    async def follow_chat(self) -> None:
        """Take the chat's model and effort, and if new, what the chat knows of the agent."""
        chosen = await self._db.read(choices.get, self.record)
        is_new = not (self._state.status_for or self._state.used_at)
        earlier = await self._db.read(sessions.earlier_state, self.record) if is_new else None

        def follow(step: Step) -> None:
            if earlier:
                with suppress(ValueError):
                    state = serial.load(SessionState, earlier[0])
                    status.inherit(step, state, same_workspace=earlier[1])
            settings.follow_chat(step, chosen)

        await self._steps.run(follow)

    async def limit_permissions(self, limit: Permissions) -> None:
        if is_looser(self._view.permissions, limit):
            await self._steps.run(Step.update, permissions=limit)

    async def enter_chat(self, to: Address, user: str | None) -> None:
        await self._durable.apply(
            self._steps.begin,
            lambda transition: administration.move(transition.step, to, user),
            also=lambda db: sessions.make_current(db, self.id, to),
        )

    async def set_chat(self, chat: str) -> None:
        """The platform has given the session's chat a new id."""
        await self._steps.run(Step.update, chat=chat)

    async def reset(self) -> None:
        await self._steps.run(administration.reset)

    async def archive(self, cause: str) -> None:
        await self._durable.apply(
            self._steps.begin,
            lambda transition: administration.archive(transition.step, cause),
            also=lambda db: sessions.leave_chat(db, self.id),
        )

    def require_agent_in_reach(self) -> None:
        if self.process.launch_id and self._state.outage:
            why = f"the machine {self.record.machine} is out of reach"
            raise UserError(f"The session's agent cannot be ended yet: {why}.")

    async def discard_work(self) -> None:
        """Drop every message, and wait for the process to end."""
        await self._steps.run(administration.discard)
        await self._require_exit()

    async def erase(self) -> None:
        await self._launcher.delete_attachments(self.record)

        def erase(db: Connection) -> None:
            sessions.delete(db, self.id)
            journal.finish(db, "delete", self.id)

        await self._durable.apply(self._steps.begin, lambda _: None, also=erase)
        self._durable.mark_deleted()

    async def _require_exit(self) -> None:
        await self.until(lambda: not self.process.launch_id or self._state.outage, _EXIT_TIMEOUT)
        self.require_agent_in_reach()
        if self.process.launch_id:
            raise UserError("The session's agent has not ended yet. Try again in a moment.")
