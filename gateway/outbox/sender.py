"""Sending what is in the outbox: in order within each chat, and no chat waiting for another."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from weakref import WeakValueDictionary

from gateway.base.backoff import backoff
from gateway.base.events import EventBus
from gateway.base.redaction import Redactor
from gateway.channels.channels import Channels
from gateway.channels.running import ChannelConnected, RunningChannel
from gateway.config.model import LiveConfig
from gateway.contract.channel import (
    ChannelError,
    Moved,
    OutcomeUnknown,
    Refused,
    RetryLater,
    Unreachable,
)
from gateway.contract.extension import Delivered, UserError
from gateway.contract.messages import Outgoing, Part
from gateway.contract.views import Address
from gateway.kit.retrying import retry_until_stored
from gateway.outbox.failures import BARE_NOTICE, DeliveryFailed, Failures
from gateway.outbox.files import OutboxFiles
from gateway.outbox.pieces import TEXT_FILE, Piece, after_refusal, dump, split
from gateway.outbox.workers import SendingWorkers
from gateway.store import outbox
from gateway.store.database import Connection, Database
from gateway.store.outbox import Entry

log = logging.getLogger(__name__)

_UPLOAD_TIMEOUT = 300.0
_UPLOAD_ATTEMPTS = 6
_SEND_TIMEOUT = 30.0
_MAX_PAUSE = 30.0
_UNREACHABLE_PAUSE = 900.0  # A message from that chat ends the pause early.
_LONG_WINDOW = 10.0
_DROP_TIMEOUT = 10.0


class OutboxSender:
    """Sends stored messages, with one worker for each chat that has some, and retries them.

    A worker chooses its message anew for each piece, so that an urgent one waits for no other.
    """

    def __init__(
        self,
        config: LiveConfig,
        db: Database,
        channels: Channels,
        files: OutboxFiles,
        bus: EventBus,
        redact: Redactor,
        move_chat: Callable[[Address, Address], Awaitable[None]],
    ) -> None:
        self._config, self._db, self._channels, self._files = config, db, channels, files
        self._bus, self._redact, self._move_chat = bus, redact, move_chat
        self._failures = Failures(bus, redact)
        self._workers: SendingWorkers[Address] = SendingWorkers("delivery to", self._send_all)
        self._attempts: WeakValueDictionary[Address, asyncio.Lock] = WeakValueDictionary()
        bus.listen(ChannelConnected, self._end_pauses)

    def added(self, db: Connection, to: Address) -> None:
        """Part of the transaction that stores a message: it is sent once that is committed."""
        self._failures.limit_backlog(db, to)
        db.after_commit.append(lambda: self.wake(to))

    def wake(self, to: Address) -> None:
        """Have the chat's pending messages sent."""
        self._workers.wake(to)

    async def wake_all(self) -> None:
        for to in await self._db.read(outbox.pending_chats):
            self.wake(to)

    async def drop(self, entry_id: int) -> bool:
        """Give a message up, between two attempts. Whether it was still undelivered then."""
        if not (to := await self._db.read(outbox.chat_of, entry_id)):
            return False
        attempt = self._attempt(to)
        try:
            await asyncio.wait_for(attempt.acquire(), _DROP_TIMEOUT)
        except TimeoutError:
            raise UserError("Not dropped: it may be on its way right now. Try again.") from None
        try:
            return bool(await self._db.write(outbox.drop, entry_id))
        finally:
            attempt.release()
            self.wake(to)

    def is_busy(self, to: Address) -> bool:
        return to in self._workers

    def busy_chats(self) -> list[Address]:
        return self._workers.active()

    async def wait_until_done(self, to: Address, seconds: float) -> None:
        await self._workers.join(to, seconds)

    async def drain(self, seconds: float) -> None:
        """Give the pending messages a moment to go out."""
        await self._workers.drain(seconds)

    async def close(self) -> None:
        """Finish the sends that are under way, and begin no more."""
        await self._workers.close()

    def _end_pauses(self, event: ChannelConnected) -> None:
        for to in self._workers.active():
            if to.channel == event.channel:
                self.wake(to)

    def _attempt(self, to: Address) -> asyncio.Lock:
        """Held from choosing one of the chat's messages until the result is stored."""
        return self._attempts.setdefault(to, asyncio.Lock())

    async def _send_all(self, to: Address) -> None:
        while running := self._channels.get(to.channel):
            async with self._workers.sending(), self._attempt(to):
                pause = await self._send_next(running, to)
            if pause is None:
                return  # A message that was added since has woken this worker again.
            if pause:
                await self._workers.pause(to, pause)
        await self._db.write(self._expire_unserved, to)

    async def _send_next(self, running: RunningChannel, to: Address) -> float | None:
        """Try one piece. Returns the seconds until the next attempt, or None if none is left."""
        if _delay(running, to.chat, urgent=False):
            entry = await self._db.read(outbox.head, to)
        else:  # The attempt can follow at once, so it is noted in the same visit to the store.
            entry = await self._db.write(outbox.claim, to)
        if not entry:
            return None
        if (wait := entry.not_before - time.time()) > 0:
            running.limiter.pause(to.chat, wait)
        if not entry.claimed and (wait := _delay(running, to.chat, urgent=entry.message.urgent)):
            return wait
        try:
            delivered = await (self._edit if entry.message.edits else self._send)(running, entry)
        except Moved as moved:
            await self._move_chat(to, Address(to.channel, moved.chat))
            return 0
        except ChannelError as error:
            return await self._postpone(entry, error)
        return None if delivered and not entry.has_next else 0

    async def _send(self, running: RunningChannel, entry: Entry) -> bool:
        """Send the message's next piece. Whether the message is then delivered, with no notice."""
        pieces = await split(running, entry)
        if entry.sent >= len(pieces):
            await self._store(lambda db: self._advance(db, entry, pieces))
            return False
        piece, changes = pieces[entry.sent], dict[str, object]()
        if len(pieces) > 1 and not entry.parts:
            changes["parts"] = dump(pieces)
        if not (entry.unsure_since or entry.claimed):
            changes["unsure_since"] = time.time()
        if changes:  # The attempt is stored first: after a crash in the call, it may have worked.
            await self._db.write(outbox.update, entry.id, **changes)
        try:
            platform_id, outgoing = await self._send_piece(running, entry, piece)
        except Refused as error:
            changed = await after_refusal(running, entry, pieces, self._redact(str(error)))
            await self._store(lambda db: self._advance(db, entry, changed, parts=dump(changed)))
            return False
        lost_buttons = bool(piece.buttons and entry.message.buttons and not outgoing.buttons)

        def record(db: Connection) -> None:
            self._advance(db, entry, pieces, **({"message": platform_id} if piece.buttons else {}))
            if platform_id:  # An optional message may have been left out.
                outbox.add_piece(db, entry, platform_id)
            if lost_buttons:
                self._failures.buttons_refused(db, entry)

        await self._store(record)
        self._bus.publish(Delivered(entry.at))
        if outgoing.file:
            await self._files.discard([str(outgoing.file)])
        return piece is pieces[-1] and not (lost_buttons or any(p.refusal for p in pieces))

    async def _send_piece(
        self, running: RunningChannel, entry: Entry, piece: Piece
    ) -> tuple[str, Outgoing]:
        """Returns the platform's id, and the form in which the piece was taken."""
        message = entry.message
        outgoing = Outgoing(
            key=f"{entry.key}/{piece.number}",
            part=piece.part or Part(""),
            file=None if piece.part else await self._file(entry, piece),
            buttons=message.buttons if piece.buttons else (),
            silent=message.silent or (piece.number > 0 and not piece.part),  # Its text has rung.
            reply_to=message.reply_to if piece.number == 0 else None,
            unsure_since=entry.unsure_since,
            optional=message.minor,
        )
        *forms, last = _forms(outgoing, notice=message.report == "notice")
        for form in forms:
            try:
                return await self._call(running, entry, form), form
            except Refused as error:
                log.warning("message %d gets another attempt after: %s", entry.id, error)
        return await self._call(running, entry, last), last

    async def _file(self, entry: Entry, piece: Piece) -> Path:
        if piece.file:
            if not await asyncio.to_thread(Path(piece.file).is_file):
                raise Refused("the gateway's copy of it is gone")
            return Path(piece.file)
        try:
            text = entry.message.text.encode()
            return Path(await self._files.save(TEXT_FILE, text, f"message-{entry.id}"))
        except OSError as error:
            raise Refused(f"{TEXT_FILE} cannot be written: {error.strerror}") from None

    async def _call(self, running: RunningChannel, entry: Entry, outgoing: Outgoing) -> str:
        chat, timeout = entry.at.chat, _UPLOAD_TIMEOUT if outgoing.file else _SEND_TIMEOUT
        replaced = entry.message.replaces
        try:
            async with running.writing(chat, timeout, edit=bool(replaced)) as channel:
                if replaced:
                    with suppress(Refused):
                        await channel.edit(chat, replaced, outgoing.part, outgoing.buttons)
                        return replaced
                return await channel.send(chat, outgoing)
        except OutcomeUnknown as error:
            # A proxy or a slow line can break off one upload every time, and let all else through.
            if outgoing.file and running.healthy and entry.attempts + 1 >= _UPLOAD_ATTEMPTS:
                raise Refused(f"the upload keeps failing: {error}") from None
            raise
        except Refused:
            raise
        except ChannelError:
            await self._update(entry, unsure_since=entry.unsure_since)
            raise

    def _advance(
        self, db: Connection, entry: Entry, pieces: Sequence[Piece], **columns: object
    ) -> None:
        """Go on to the next piece, or settle the message if that was its last."""
        outbox.update(db, entry.id, sent=entry.sent + 1, unsure_since=None, attempts=0, **columns)
        if entry.sent + 1 < len(pieces):
            return
        if missing := [replace(piece, refusal=None) for piece in pieces if piece.refusal]:
            outbox.update(db, entry.id, sent=0, parts=dump(missing))  # A retry repeats no other.
            self._failures.refused(db, entry, pieces)
        else:
            outbox.update(db, entry.id, state="sent", parts=None)

    async def _edit(self, running: RunningChannel, entry: Entry) -> bool:
        chat, message = entry.at.chat, entry.message
        original = await self._db.read(outbox.by_key, message.edits or "")
        target = original.platform_id if original and original.at == entry.at else None
        parts = await running.render(message.text)
        if target and parts and running.channel.limits.edits:
            try:
                async with running.writing(chat, edit=True) as channel:
                    await channel.edit(chat, target, parts[-1], message.buttons)
            except (Refused, Unreachable) as error:  # The original's stale buttons do no harm.
                log.info("a message in %s/%s stays as it was: %s", running.name, chat, error)
        await self._update(entry, state="sent")
        return True

    async def _postpone(self, entry: Entry, error: ChannelError) -> float:
        """Returns the pause. Only a failed attempt expires messages, so they all had a last one."""
        to, reason = entry.at, self._redact(str(error))
        log.warning("delivery to %s/%s is delayed: %s", to.channel, to.chat, reason)
        self._bus.publish(DeliveryFailed(to.channel))
        asked = error.seconds if isinstance(error, RetryLater) else 0
        not_before, attempts = asked and time.time() + asked, entry.attempts + 1

        def record(db: Connection) -> None:
            outbox.update(db, entry.id, error=reason, attempts=attempts, not_before=not_before)
            if isinstance(error, Unreachable) and reason != entry.error:
                self._failures.closed(db, entry, reason)
            if not asked:
                self._failures.expire(db, to, self._config.current.limits.deliver_for, reason)

        await self._store(record)
        longest = _UNREACHABLE_PAUSE if isinstance(error, Unreachable) else _MAX_PAUSE
        return asked or next(islice(backoff(0.5, longest), entry.attempts, None))

    def _expire_unserved(self, db: Connection, to: Address) -> None:
        seconds, reason = self._config.current.limits.deliver_for, "the channel was not running"
        if missed := self._failures.expire(db, to, seconds, reason):
            self._failures.closed(db, missed[0], reason)

    async def _update(self, entry: Entry, **columns: object) -> None:
        await self._store(lambda db: outbox.update(db, entry.id, **columns))

    async def _store(self, change: Callable[[Connection], None]) -> None:
        """Write, however long that takes: a send that is forgotten would be repeated."""
        await retry_until_stored(lambda: self._db.write(change))


def _delay(running: RunningChannel, chat: str, *, urgent: bool) -> float:
    """The last call of a long window is kept for what is urgent."""
    rates = [
        rate if urgent or rate.seconds < _LONG_WINDOW else replace(rate, count=rate.count - 1 or 1)
        for rate in running.rates(chat)
    ]
    return running.limiter.delay(chat, rates)


def _forms(outgoing: Outgoing, *, notice: bool) -> list[Outgoing]:
    """The piece, and the ever plainer forms to try if it is refused. Markup is the channel's."""
    if outgoing.file:
        return [outgoing]
    plain = replace(outgoing, reply_to=None, part=Part(BARE_NOTICE) if notice else outgoing.part)
    return [outgoing, plain, *([replace(plain, buttons=())] if plain.buttons else [])]
