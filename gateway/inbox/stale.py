"""Messages too old to run unasked. They are parked until their sender presses a button."""

import time
from collections.abc import Callable
from dataclasses import replace

from gateway.contract.extension import Command, CommandCall, Extension, UserError
from gateway.contract.messages import Incoming
from gateway.contract.views import Address
from gateway.outbox.outbox import Outbox
from gateway.sessions.manager import SessionManager
from gateway.sessions.staleness import DISCARDED, NOT_THEIRS, RUNNING, Staleness, question
from gateway.store import inbox
from gateway.store.database import Connection, Database
from gateway.store.inbox import InjectedPrompt, Item
from gateway.store.outbox import OutboxMessage

_EXPIRED = "This button has expired."


def dated(item: Item, staleness: Staleness) -> Item:
    """A prompt that was due before a restore counts as queued since then."""
    due = item.body.due if isinstance(item.body, InjectedPrompt) else None
    return replace(item, created_at=due) if due and staleness.predates_restore(due) else item


def reason(item: Item, staleness: Staleness) -> str | None:
    """Why an item is too old to run unasked, if it is."""
    since = item.created_at
    if isinstance(item.body, Incoming):
        since = min(since, item.body.sent_at + 1)  # Some platforms round down to the second.
    return staleness.reason(since, time.time())


def park(db: Connection, items: list[Item], why: str, text: str, outbox: Outbox) -> None:
    inbox.park(db, items)
    first, last = items[0], items[-1]
    outbox.add(db, first.at, question(why, text, f"{first.id} {last.id}", f"{first.key}:late"))


class StaleButtons(Extension):
    """The two buttons of a parked message, whether it waits in the inbox or in a session."""

    def __init__(
        self,
        db: Database,
        outbox: Outbox,
        sessions: SessionManager,
        dispatch: Callable[[Connection, Address], None],
    ) -> None:
        self._db, self._outbox, self._sessions, self._dispatch = db, outbox, sessions, dispatch
        self.commands = [Command("late", "", self._pressed)]

    async def _pressed(self, call: CommandCall) -> None:
        match call.text.split():
            case ["in", session_id, token, choice]:
                session = await self._sessions.find(session_id)
                if not session or session.record.address != call.session.address:
                    raise UserError(_EXPIRED)
                await session.decide_parked(token, choice == "run", call.sender, admin=call.admin)
            case [first, last, choice] if all(n.isdecimal() and len(n) < 16 for n in (first, last)):
                await self._db.write(self._decide, call, int(first), int(last), choice == "run")
            case _:
                raise UserError(_EXPIRED)

    def _decide(self, db: Connection, call: CommandCall, first: int, last: int, run: bool) -> None:
        at = call.session.address
        if not (items := inbox.parked(db, at, first, last)):
            raise UserError(_EXPIRED)
        for item in items:
            assert isinstance(item.body, Incoming)
            if not call.admin and item.body.sender.id != call.sender.id:
                raise UserError(NOT_THEIRS)
            if run:
                inbox.unpark(db, item, replace(item.body, sent_at=time.time()))
            else:
                inbox.settle(db, [item.key], "refused")
        text = RUNNING if run else DISCARDED
        self._outbox.add(db, at, OutboxMessage(text, edits=f"{items[0].key}:late"))
        self._dispatch(db, at)
