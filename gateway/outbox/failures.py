"""Giving up on messages, and saying so in the same transaction.

The chat gets a notice. If it cannot be written to, the admins get an alert. A notice that fails
causes only an alert, and an alert that fails causes nothing, so neither can loop.
"""

import logging
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from gateway.base.events import EventBus
from gateway.base.markdown import code, escape, shorten
from gateway.base.redaction import Redactor
from gateway.base.wording import format_duration
from gateway.contract.views import Address
from gateway.outbox.pieces import Piece
from gateway.store import outbox, values
from gateway.store.database import Connection
from gateway.store.outbox import Entry, OutboxMessage

log = logging.getLogger(__name__)

#: The owner, among the store's values, of the alerts that have yet to be addressed to the admins.
ALERTS = "delivery alerts"
#: The last attempt at a notice: it has no markup, and quotes nothing that could be refused.
BARE_NOTICE = (
    "⚠️ A message could not be delivered here in full. If the agent is waiting for an answer, /stop "
    "ends its turn. Whoever runs the gateway finds more with the command: gateway outbox"
)

_MAX_BACKLOG = 100
_BACKLOG_NOTICE_EVERY = 600
_ALERT_EVERY = 86400
_NOTICE_LIFETIME = 30 * 86400  # A notice has to outlast the outage that it tells of.
_RETRY = "Whoever runs the gateway can list them with `gateway outbox`, and send them again."


@dataclass(frozen=True, slots=True)
class DeliveryFailed:
    """An attempt to send on this channel has failed."""

    channel: str


@dataclass(frozen=True, slots=True)
class AlertStored:
    """There is something under `ALERTS`."""


def store_alert(
    bus: EventBus, db: Connection, key: str, markdown: str, closed: Address | None = None
) -> None:
    """Part of a transaction: each admin is told once for a key, but not in the chat `closed`."""
    channel, chat = (closed.channel, closed.chat) if closed else ("", "")
    values.put(db, ALERTS, key, [channel, chat, markdown])
    db.after_commit.append(partial(bus.publish, AlertStored()))


class Failures:
    """Each method is part of its caller's transaction. The caller sees to waking the sender."""

    def __init__(self, bus: EventBus, redact: Redactor) -> None:
        self._bus, self._redact = bus, redact

    def refused(self, db: Connection, entry: Entry, pieces: Sequence[Piece]) -> None:
        """All `pieces` have been tried, and some have a refusal."""
        reason = next(piece.refusal for piece in pieces if piece.refusal)
        self._give_up(db, entry, reason)
        if entry.message.report:
            self.closed(db, entry, reason)
        else:
            self._notify(db, entry.at, _refusal_notice(entry, pieces))

    def buttons_refused(self, db: Connection, entry: Entry) -> None:
        """The message went without its buttons. A button runs a command, which can be typed."""
        lines = [
            f"- {escape(button.label)}: {code(button.command)}"
            for row in entry.message.buttons
            for button in row
        ]
        heading = "⚠️ The buttons of that message could not be shown. Send one of these instead:"
        self._notify(db, entry.at, "\n".join([heading, *lines]))

    def closed(self, db: Connection, entry: Entry, reason: str) -> None:
        """The chat cannot be written to. The admins hear of that once a day at most."""
        if entry.message.report == "alert":
            return
        to = entry.at
        text = (
            f"⚠️ Messages to the chat {code(f'{to.channel}:{to.chat}')} are not arriving "
            f"({escape(shorten(reason, 300))}). `gateway outbox` lists them. Once that is put "
            "right, `gateway outbox retry` sends them."
        )
        key = f"closed:{to.channel}:{to.chat}:{int(time.time() // _ALERT_EVERY)}"
        store_alert(self._bus, db, key, text, to)

    def expire(self, db: Connection, to: Address, seconds: float, reason: str) -> list[Entry]:
        """Give up the chat's messages that are older than `seconds`, with one notice for all."""
        now = time.time()
        expired = [
            entry
            for entry in outbox.pending(db, to, before=now - seconds)
            if not entry.message.report or entry.created_at < now - _NOTICE_LIFETIME
        ]
        for entry in expired:
            self._give_up(db, entry, reason)
        if missed := [e for e in expired if not (e.message.report or e.message.edits)]:
            notice = (
                f"⚠️ Some messages could not be delivered here within {format_duration(seconds)}, "
                f"and were given up. Ask again for what you are missing. {_RETRY}"
            )
            self._notify(db, to, notice)
        return missed

    def limit_backlog(self, db: Connection, to: Address) -> None:
        """After a message was added: past the bound, give up the one that matters least."""
        if outbox.backlog(db, to) <= _MAX_BACKLOG:
            return
        ordinary = [e for e in outbox.pending(db, to) if not (e.message.urgent or e.message.report)]
        if candidates := ordinary[1:]:  # The first may be on its way.
            self._give_up(db, min(candidates, key=_importance), "too many messages were waiting")
            notice = (
                f"⚠️ Over {_MAX_BACKLOG} messages are waiting to be sent here, so older ones are "
                f"being left out. /stop ends the agent's turn. {_RETRY}"
            )
            period = int(time.time() // _BACKLOG_NOTICE_EVERY)
            self._notify(db, to, notice, f"backlog:{to.channel}:{to.chat}:{period}")

    def _give_up(self, db: Connection, entry: Entry, reason: str) -> None:
        to = entry.at
        log.error("message %d to %s/%s failed: %s", entry.id, to.channel, to.chat, reason)
        outbox.update(db, entry.id, state="failed", error=reason)
        db.after_commit.append(partial(self._bus.publish, DeliveryFailed(to.channel)))

    def _notify(self, db: Connection, to: Address, text: str, key: str | None = None) -> None:
        notice = OutboxMessage(self._redact(text), urgent=True, report="notice")
        if not outbox.is_pending(db, to, notice):
            outbox.add(db, key or uuid.uuid4().hex, to, notice, None)


def _importance(entry: Entry) -> tuple[bool, bool, bool, int]:
    message = entry.message
    return not message.minor, bool(message.buttons or message.edits), not message.silent, entry.id


def _refusal_notice(entry: Entry, pieces: Sequence[Piece]) -> str:
    """It never quotes the text, nor the reason for refusing the text, which may quote it."""
    refused, lines = [piece for piece in pieces if piece.refusal], []
    if parts := [piece for piece in refused if piece.part]:
        whole = len(parts) == sum(1 for piece in pieces if piece.part)
        lines.append(f"⚠️ The chat app refused {'a' if whole else 'part of a'} message.")
        if entry.message.buttons and any(piece.buttons for piece in parts):
            lines[-1] += (
                " It had buttons, so the agent may be waiting for an approval or an answer that "
                "you cannot give. /stop ends its turn."
            )
        else:
            lines[-1] += " You can ask the agent to put it another way."
    if any(piece.whole_text for piece in refused):
        lines.append("⚠️ The rest of that text is too long for messages. Ask for the part you need.")
    lines += [
        f"⚠️ The file {code(Path(piece.file).name)} could not be sent "
        f"({escape(shorten(piece.refusal or '', 200))})."
        for piece in refused
        if piece.file
    ]
    where = (
        f"Whoever runs the gateway finds it with `gateway outbox --json`, as message {entry.id}."
    )
    return "\n".join([*lines, "", where])
