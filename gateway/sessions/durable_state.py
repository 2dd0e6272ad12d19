"""A session's state in memory and in the store. Every change to it is one step, one transaction."""

import asyncio
import base64
import logging
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar, assert_never

from gateway.base import serial
from gateway.base.events import EventBus
from gateway.base.redaction import Redactor
from gateway.contract.agent_requests import Image
from gateway.contract.backend import Codec
from gateway.contract.children import ChildReport
from gateway.contract.extension import UserError
from gateway.contract.turns import TurnRecord
from gateway.contract.views import Spending
from gateway.outbox.outbox import Outbox
from gateway.projects import naming
from gateway.sessions.events import RuleSaved, Settled, TurnFinished
from gateway.sessions.launch import Launcher
from gateway.sessions.machine import lifecycle, lost_context
from gateway.sessions.machine.state import SessionState
from gateway.sessions.machine.step import (
    Effect,
    HistoryAdded,
    JournalEntry,
    LoginTried,
    Recalled,
    ReplyAdded,
    Step,
    StepAdded,
    Taken,
    TaskExpired,
)
from gateway.sessions.machine.transition import Transition
from gateway.sessions.rule_book import RuleBook
from gateway.store import (
    choices,
    history,
    inbox,
    journal,
    logins,
    replies,
    sessions,
    spending,
    turns,
)
from gateway.store.choices import Choices
from gateway.store.database import Connection, Database
from gateway.store.outbox import OutboxMessage
from gateway.store.sessions import SessionRecord, StoredSession

log = logging.getLogger(__name__)

T = TypeVar("T")

_UNSTORED_OUTPUT = 2**20
_OUTPUT_STORED = 2000
_MAX_IMAGE = 2**22


@dataclass(frozen=True, slots=True, kw_only=True)
class Commit:
    """All that one step stores."""

    step: Step
    state: str  #: JSON.
    record_changed: bool
    lines: list[tuple[int, bytes]]  #: New input for the agent.
    written: float  #: The host has every line of input up to this number.
    also: Callable[[Connection], object] | None


class DurableState:
    """Applies and commits a session's steps. If one fails, the stored state comes back."""

    state: SessionState
    stored_offset: int  #: How much of the agent's output the stored state includes.
    _codec: Codec | None

    def __init__(
        self,
        stored: StoredSession,
        db: Database,
        outbox: Outbox,
        launcher: Launcher,
        rules: RuleBook,
        bus: EventBus,
        redact: Redactor,
        after_step: Callable[[Step, list[tuple[int, bytes]]], None],
    ) -> None:
        """`after_step` gets each step that has taken effect, and its lines for the agent."""
        self._db, self._outbox, self._launcher = db, outbox, launcher
        self._bus, self._redact, self._after_step = bus, redact, after_step
        self.record, self.deleted, self.rollbacks = stored.record, False, 0
        self.policy = launcher.policy(stored.record)
        self._rules = rules
        self._stored = stored.state
        self._written = 0
        self._images: dict[str, Image] = {}
        self._images_for: dict[str, str] = {}  # The paths that were tried, and their types.
        self._changed = asyncio.Condition()
        self._restore()

    @property
    def saved_rules(self) -> frozenset[str]:
        """The keys of the rules for this agent and project."""
        return self._rules.keys(*self.policy.saved_rules_of)

    def refresh_policy(self) -> None:
        self.policy = self._launcher.policy(self.record)

    def mark_written(self, seq: int) -> None:
        """The host has this line, so the next commit can drop it."""
        self._written = seq

    def mark_deleted(self) -> None:
        self.deleted = True

    async def until(self, condition: Callable[[], object], seconds: float | None = None) -> bool:
        """Whether `condition` came true in time. It never sees a step that is half done."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds), self._changed:
                await self._changed.wait_for(condition)
                return True
        return False

    async def apply(
        self,
        begin: Callable[[], Step],
        change: Callable[[Transition], T],
        *,
        also: Callable[[Connection], object] | None = None,
        replayable: bool = False,
    ) -> T:
        """Run one step. A `change` that raises `UserError` must have changed nothing.

        A `replayable` change comes from the spool, and is stored only if it has effects.
        """
        async with self._changed:
            if self.deleted:
                raise UserError("That session has been deleted.")
            transition = Transition(begin(), self._codec)
            try:
                result = change(transition)
                await self._finish(transition)
                self._codec = transition.codec if self.state.process else None
                skip = replayable and not self._must_store(transition)
                commit = None if skip else self._commit_for(transition, also)
            except UserError:
                raise
            except BaseException:
                self._roll_back()
                raise
            if commit:
                await self._store(commit)
            else:
                self._announce(transition.step, [])
            return result

    async def _finish(self, transition: Transition) -> None:
        """Fetch what the machine needs to know and cannot look up, and let it advance."""
        if transition.awaited:
            files = self._launcher.ask_files(self.record)
            while asked := transition.awaited:
                transition.looked_at(await files.look(asked))
        step, record = transition.step, transition.step.record
        if record.resume_id and record.resume_id != self.record.resume_id:
            binding = record.backend or "", record.home or "", record.resume_id
            if holder := await self._db.read(sessions.holding, *binding):
                lifecycle.binding_taken(step, holder.id)
        # Images are kept from step to step: a message can be held through thousands of those.
        wanted = dict(i for m in step.state.held for i in m.images) if step.state.process else {}
        if self._images_for != wanted:
            self._images, self._images_for = await self._load_images(wanted), wanted
        step.images = self._images
        if lost_context.history_is_due(step.state):
            unsent = lost_context.left_out(step.state)
            step.history = await self._db.read(
                history.conversation, record.id, lost_context.MAX_ENTRIES, unsent
            )
        transition.finish()

    async def _load_images(self, media_types: dict[str, str]) -> dict[str, Image]:
        attachments, images = self._launcher.attachments(self.record), {}
        for path, media_type in media_types.items():
            try:
                data = await attachments.read(path, limit=_MAX_IMAGE)
            except ConnectionError as error:
                name = Path(path).name
                raise ConnectionError(f"the picture {name} could not be read ({error})") from error
            except OSError:  # The prompt names the file, so the agent will say that it is gone.
                continue
            else:
                images[path] = Image(media_type, base64.b64encode(data).decode())
        return images

    def _must_store(self, transition: Transition) -> bool:
        unstored = self.state.process.offset - self.stored_offset if self.state.process else 0
        record_changed = transition.step.record is not self.record
        return transition.must_store or record_changed or unstored > _UNSTORED_OUTPUT

    def _commit_for(
        self, transition: Transition, also: Callable[[Connection], object] | None
    ) -> Commit | None:
        """None if there is nothing new to store."""
        step, process = transition.step, self.state.process
        if process and self._codec:
            process.codec = self._codec.snapshot()
        state, record_changed = serial.dump(self.state), step.record != self.record
        if state == self._stored and not (record_changed or step.effects or also):
            return None
        return Commit(
            step=step,
            state=state,
            record_changed=record_changed,
            lines=transition.writes if process else [],
            written=self._written if process else math.inf,
            also=also,
        )

    async def _store(self, commit: Commit) -> None:
        storing = asyncio.ensure_future(self._db.write(self._write, commit))
        try:
            await asyncio.shield(storing)
        finally:  # Even if our caller is cancelled, memory must end up agreeing with the disk.
            if not storing.done():
                await asyncio.wait([storing])
            if storing.cancelled() or storing.exception():
                self._roll_back()
            else:
                self._accept(commit)

    def _write(self, db: Connection, commit: Commit) -> None:
        """The step's transaction. This runs on the store's thread."""
        record, state = commit.step.record, commit.step.state
        if commit.record_changed:
            sessions.save(db, replace(record, title=self._clean(record.title)))
        active, used_at = state.is_active, state.used_at or record.created_at
        sessions.save_state(
            db, record.id, commit.state, active=active, used_at=used_at, unread=state.unread
        )
        sessions.drop_lines(db, record.id, commit.written)
        sessions.add_lines(db, record.id, commit.lines)
        for effect in commit.step.effects:
            self._write_effect(db, commit.step, effect)
        if commit.also:
            commit.also(db)

    def _write_effect(self, db: Connection, step: Step, effect: Effect) -> None:
        record = step.record
        match effect:
            case OutboxMessage():
                if not step.current:
                    text = naming.labelled(effect.text, step.policy.project, record)
                    effect = replace(effect, text=text)
                self._outbox.add(db, record.address, effect, record.id)
            case HistoryAdded(role, text, author, key, files):
                history.add(db, record.id, role, self._clean(text), step.now, author, key, files)
            case ReplyAdded(messages, reply):
                reply = replace(reply, text=self._clean(reply.text))
                replies.add(db, record.id, messages, reply, step.now)
            case StepAdded(turn, added):
                output = self._clean(added.output).rstrip()[-_OUTPUT_STORED:]
                added = replace(added, text=self._clean(added.text), output=output)
                turns.add_step(db, record.id, turn, added, step.now)
            case TurnRecord():
                turns.save(db, effect)
            case Taken():
                inbox.take(db, effect.keys, record.id)
            case Recalled():
                inbox.put_back(db, effect.keys)
            case Settled():
                inbox.settle(db, effect.keys, effect.outcome, self._clean(effect.answer), record.id)
                db.after_commit.append(partial(self._bus.publish, effect))
            case TurnFinished():
                history.add_usage(db, record.id, record.agent, effect.usage, step.now)
                spending.add(db, spent := _spending(record, effect), step.now)
                db.after_commit += [partial(self._bus.publish, event) for event in (effect, spent)]
            case ChildReport():
                db.after_commit.append(partial(self._bus.publish, effect))
            case RuleSaved():
                rule = replace(effect.rule, covers=self._clean(effect.rule.covers))
                self._rules.add(db, *step.policy.saved_rules_of, rule, self._clean(effect.by))
                db.after_commit.append(partial(self._bus.publish, effect))
            case JournalEntry():
                journal.add(db, effect.action, record.id, effect.cause)
            case Choices():
                choices.put(db, record, effect)
            case LoginTried():
                login = logins.name(record.agent, record.machine)
                (logins.works if effect.works else logins.refused)(db, login)
            case TaskExpired():
                pass
            case _:
                assert_never(effect)

    def _clean(self, text: str) -> str:
        return self._redact(serial.well_formed(text))

    def _accept(self, commit: Commit) -> None:
        process = self.state.process
        self._stored, self.stored_offset = commit.state, process.offset if process else 0
        if commit.record_changed:
            self.record = commit.step.record
            self.refresh_policy()
        if not process:
            self._written = 0  # The next process numbers its lines from the start.
        self._announce(commit.step, commit.lines)

    def _announce(self, step: Step, lines: list[tuple[int, bytes]]) -> None:
        self._after_step(step, lines)  # First, so that the agent's lines go ahead of the timers.
        self._changed.notify_all()

    def _roll_back(self) -> None:
        self._restore()
        self.rollbacks += 1
        self._changed.notify_all()

    def _restore(self) -> None:
        try:
            self.state = serial.load(SessionState, self._stored)
        except ValueError:
            log.exception("session %s: its state is unreadable, and starts afresh", self.record.id)
            self.state, self._stored = SessionState(), "{}"
        process = self.state.process
        self.stored_offset = process.offset if process else 0
        self._codec = None
        if process:
            try:
                self._codec = self._launcher.restore_codec(process.backend, process.codec)
            except Exception:
                log.exception("session %s: its codec cannot be restored", self.record.id)
            if not self._codec:
                process.stop_reason = process.stop_reason or "settings"


def _spending(record: SessionRecord, turn: TurnFinished) -> Spending:
    return Spending(
        session=record.id,
        agent=record.agent,
        channel=record.channel,
        person=turn.requester.id if turn.requester else None,
        turns=1,
        tokens=turn.usage.input_tokens + turn.usage.output_tokens,
        cost_usd=turn.usage.cost_usd,
    )
