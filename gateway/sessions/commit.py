"""Storing one step of a session: its state, its place in the output and all its effects."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import assert_never

from gateway.app.context import Context
from gateway.base.markdown import escape
from gateway.base.serial import well_formed
from gateway.outbox.sender import Courier
from gateway.sessions.machine.step import (
    Effect,
    Expired,
    Journal,
    Record,
    Settled,
    Spent,
    Step,
    Taken,
)
from gateway.store import history, inbox, journal, sessions
from gateway.store.database import Connection
from gateway.store.outbox import Letter


@dataclass(frozen=True, slots=True, kw_only=True)
class Commit:
    step: Step
    state: str
    renamed: bool  #: The metadata changed.
    writes: list[tuple[int, bytes]]
    written: float  #: The host has every line up to this one.
    also: Callable[[Connection], object] | None


class Committer:
    def __init__(self, context: Context, courier: Courier) -> None:
        self._context, self._courier = context, courier

    def __call__(self, db: Connection, commit: Commit) -> None:
        session, state = commit.step.session, commit.step.state
        if commit.renamed:
            title = self._clean(session.title)
            sessions.save(db, replace(session, title=title))
        active = bool(state.process or state.messages)
        used_at = state.used_at or session.created_at
        sessions.save_state(
            db, session.id, commit.state, active=active, used_at=used_at, unread=state.unread
        )
        sessions.drop_writes(db, session.id, commit.written)
        sessions.owe_writes(db, session.id, commit.writes)
        for effect in commit.step.effects:
            self._store(db, commit.step, effect)
        if commit.also:
            commit.also(db)

    def _store(self, db: Connection, step: Step, effect: Effect) -> None:
        session = step.session
        match effect:
            case Letter():
                if not step.current:
                    label = f"↪️ *{escape(session.title.strip() or session.id)}*"
                    effect = replace(effect, text=f"{label}\n\n{effect.text}")
                self._courier.enclose(db, session.address, effect, session.id)
            case Record():
                text = self._clean(effect.text)
                history.add(db, session.id, effect.role, text, step.now, effect.author, effect.key)
            case Taken():
                inbox.take(db, effect.keys, session.id)
            case Settled():
                inbox.settle(
                    db, effect.keys, effect.outcome, self._clean(effect.answer), session.id
                )
                db.after_commit.append(partial(self._context.bus.publish, effect))
            case Spent():
                history.add_usage(db, session.id, session.agent, effect.usage, step.now)
                db.after_commit.append(partial(self._context.bus.publish, effect))
            case Journal():
                journal.add(db, effect.action, session.id, effect.cause)
            case Expired():
                pass
            case _:
                assert_never(effect)

    def _clean(self, text: str) -> str:
        return self._context.redact(well_formed(text))
