"""Messages too old to run unasked. They are parked until their sender presses a button."""

import time
from collections.abc import Callable
from dataclasses import replace

from gateway.base.markdown import code, shorten
from gateway.base.redaction import Redactor
from gateway.base.wording import format_duration
from gateway.contract.extension import Command, CommandCall, Extension, UserError
from gateway.contract.messages import Button, Incoming
from gateway.contract.views import Address
from gateway.outbox.outbox import Outbox
from gateway.store import inbox
from gateway.store.database import Connection, Database
from gateway.store.inbox import Item
from gateway.store.outbox import OutboxMessage


def park(
    db: Connection, items: list[Item], message: Incoming, outbox: Outbox, redact: Redactor
) -> None:
    inbox.park(db, items)
    ids = f"{items[0].id} {items[-1].id}"
    excerpt = code(shorten(redact(message.text), 200) or "(files)")
    age = format_duration(time.time() - message.sent_at)
    text = f"This was sent {age} ago. Run it now?\n{excerpt}"
    buttons = ((Button("Run it", f"/late {ids} run"), Button("Discard", f"/late {ids} drop")),)
    outbox.add(db, items[0].at, OutboxMessage(text, buttons, key=f"{items[0].key}:late"))


class StaleButtons(Extension):
    """The two buttons of `park`."""

    def __init__(
        self, db: Database, outbox: Outbox, dispatch: Callable[[Connection, Address], None]
    ) -> None:
        self._db, self._outbox, self._dispatch = db, outbox, dispatch
        self.commands = [Command("late", "", self._pressed)]

    async def _pressed(self, call: CommandCall) -> None:
        words = call.text.split()
        if len(words) != 3 or not all(word.isdecimal() and len(word) < 16 for word in words[:2]):
            raise UserError("This button has expired.")
        await self._db.write(self._decide, call, int(words[0]), int(words[1]), words[2] == "run")

    def _decide(self, db: Connection, call: CommandCall, first: int, last: int, run: bool) -> None:
        at = call.session.address
        if not (items := inbox.parked(db, at, first, last)):
            raise UserError("This button has expired.")
        for item in items:
            assert isinstance(item.body, Incoming)
            if not call.admin and item.body.sender.id != call.sender.id:
                raise UserError("Only its sender, or an admin, can decide this.")
            if run:
                inbox.unpark(db, item, replace(item.body, sent_at=time.time()))
            else:
                inbox.settle(db, [item.key], "refused")
        text = "Running the old message." if run else "Discarded."
        self._outbox.add(db, at, OutboxMessage(text, edits=f"{items[0].key}:late"))
        self._dispatch(db, at)
