"""Sending what is in the outbox: in order within each chat, and no chat waiting for another."""

import asyncio
import json
import logging
import time
import uuid
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import islice
from pathlib import Path

from gateway.base.backoff import backoff
from gateway.base.events import EventBus
from gateway.base.markdown import escape
from gateway.base.redaction import Redactor
from gateway.base.tasks import KeyedWorkers
from gateway.channels.running import ChannelConnected, Channels, RunningChannel
from gateway.config.model import LiveConfig
from gateway.contract.channel import (
    ChannelError,
    Moved,
    OutcomeUnknown,
    Refused,
    RetryLater,
    Unreachable,
)
from gateway.contract.extension import Delivered
from gateway.contract.messages import Outgoing, Part
from gateway.contract.views import Address
from gateway.outbox.files import OutboxFiles
from gateway.store import outbox
from gateway.store.database import Database, retry_until_stored
from gateway.store.outbox import Entry, OutboxMessage

log = logging.getLogger(__name__)

_PREVIEW = 1500
_UPLOAD_TIMEOUT = 300.0
_SEND_TIMEOUT = 30.0
_MAX_PAUSE = 30.0
_UNREACHABLE_PAUSE = 900.0  # A message from that chat ends the pause early.


@dataclass(frozen=True, slots=True)
class DeliveryFailed:
    """An attempt to send on this channel has failed."""

    channel: str


class OutboxSender:
    """Sends stored messages, with one worker for each chat that has some, and retries them."""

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
        self._workers: KeyedWorkers[Address] = KeyedWorkers("delivery to", self._send_all)
        bus.listen(ChannelConnected, self._end_pauses)

    def wake(self, to: Address) -> None:
        """Have the chat's pending messages sent."""
        self._workers.wake(to)

    async def wake_all(self) -> None:
        for to in await self._db.read(outbox.pending_chats):
            self.wake(to)

    def is_busy(self, to: Address) -> bool:
        return to in self._workers

    def busy_chats(self) -> list[Address]:
        return self._workers.active()

    async def wait_until_done(self, to: Address, seconds: float) -> None:
        await self._workers.join(to, seconds)

    async def drain(self, seconds: float) -> None:
        """A send that is cut off has to be repeated, so the sends under way get a moment."""
        await self._workers.drain(seconds)

    async def close(self) -> None:
        await self._workers.close()

    def _end_pauses(self, event: ChannelConnected) -> None:
        for to in self._workers.active():
            if to.channel == event.channel:
                self.wake(to)

    async def _send_all(self, to: Address) -> None:
        while entry := await self._next(to):
            running = self._channels.get(to.channel)
            if time.time() - entry.created_at > self._config.current.limits.deliver_for:
                await self._give_up(entry, entry.error or "the channel was not running")
            elif not running:
                return
            elif await self._attempt(running, entry) and not entry.has_next:
                return  # A message that was added since has woken this worker again.

    async def _next(self, to: Address) -> Entry | None:
        """If a first attempt can follow at once, it is noted in the same visit to the store."""
        running = self._channels.get(to.channel)
        if running and not running.limiter.delay(to.chat, running.channel.rates(to.chat)):
            return await self._db.write(outbox.claim, to)
        return await self._db.read(outbox.head, to)

    async def _attempt(self, running: RunningChannel, entry: Entry) -> bool:
        """Whether the message was delivered."""
        to = entry.at
        if (wait := entry.not_before - time.time()) > 0:
            running.limiter.pause(to.chat, wait)
        try:
            await (self._edit if entry.message.edits else self._send)(running, entry)
        except Moved as moved:
            await self._move_chat(to, Address(to.channel, moved.chat))
        except Refused as error:
            await self._give_up(entry, str(error))
            if entry.message.files:
                notice = self._redact(f"⚠️ A file could not be delivered: {escape(str(error))}")
                await self._db.write(outbox.add, uuid.uuid4().hex, to, OutboxMessage(notice), None)
        except ChannelError as error:
            await self._postpone(entry, error)
        else:
            return True
        return False

    async def _send(self, running: RunningChannel, entry: Entry) -> None:
        chat, message = entry.at.chat, entry.message
        parts, files = await self._split(running, entry)
        unsure_since = entry.unsure_since
        pieces = [
            Outgoing(
                key=f"{entry.key}/{number}",
                part=part,
                file=file,
                buttons=message.buttons if number == len(parts) - 1 else (),
                silent=message.silent,
                reply_to=message.reply_to if number == 0 else None,
            )
            for number, (part, file) in enumerate(
                [*((part, None) for part in parts), *((Part(""), Path(f)) for f in files)]
            )
        ]
        for number, piece in enumerate(pieces[entry.sent :], entry.sent):
            await running.limiter.acquire(chat, running.channel.rates(chat))
            # The attempt is stored first: after a crash in the call, its outcome is unknown.
            if not (unsure_since or (entry.claimed and number == entry.sent)):
                await self._db.write(outbox.update, entry.id, unsure_since=time.time())
            try:
                timeout = _UPLOAD_TIMEOUT if piece.file else _SEND_TIMEOUT
                async with running.calling(chat, timeout) as channel:
                    sent = await channel.send(chat, replace(piece, unsure_since=unsure_since))
            except ChannelError as error:
                if not isinstance(error, OutcomeUnknown):
                    await self._update(entry, unsure_since=unsure_since)
                raise
            unsure_since = None
            done = {"state": "sent", "parts": None} if number == len(pieces) - 1 else {}
            last_text = {} if piece.file else {"message": sent}
            await self._update(entry, sent=number + 1, unsure_since=None, **done, **last_text)
            self._bus.publish(Delivered(entry.at))
        if entry.sent >= len(pieces):
            await self._update(entry, state="sent")
        if files:
            await self._files.discard(files)

    async def _split(
        self, running: RunningChannel, entry: Entry
    ) -> tuple[Sequence[Part], Sequence[str]]:
        """The message as parts of text and files. A very long text becomes a preview and a file."""
        text, files = entry.message.text, entry.message.files
        longest = running.channel.limits.long_text
        if longest and len(text) > longest:
            whole = await self._files.save("answer.md", text.encode(), f"message-{entry.id}")
            preview = text[:_PREVIEW].rpartition("\n")[0] or text[:_PREVIEW]
            text = f"*All {len(text):,} characters are in the file below. It begins:*\n\n{preview}"
            files = (whole, *files)
        for file in files:
            if not await asyncio.to_thread(Path(file).is_file):
                raise Refused(f"the copy of {Path(file).name} is gone")
        if entry.parts:
            return [Part(**part) for part in json.loads(entry.parts)], files
        parts = await running.render(text)
        if len(parts) > 1:  # Another release might split it elsewhere, and so skip or repeat text.
            await self._update(entry, parts=json.dumps([asdict(part) for part in parts]))
        return parts, files

    async def _edit(self, running: RunningChannel, entry: Entry) -> None:
        chat, message = entry.at.chat, entry.message
        original = await self._db.read(outbox.by_key, message.edits or "")
        target = original.platform_id if original and original.at == entry.at else None
        if target and running.channel.limits.edits:
            parts = await running.render(message.text)
            await running.limiter.acquire(chat, running.channel.rates(chat))
            try:
                async with running.calling(chat) as channel:
                    await channel.edit(chat, target, parts[-1], message.buttons)
            except (Refused, Unreachable) as error:  # The original's stale buttons do no harm.
                log.info("a message in %s/%s stays as it was: %s", running.name, chat, error)
        await self._update(entry, state="sent")

    async def _postpone(self, entry: Entry, error: ChannelError) -> None:
        to, reason = entry.at, self._redact(str(error))
        log.warning("delivery to %s/%s is delayed: %s", to.channel, to.chat, reason)
        self._bus.publish(DeliveryFailed(to.channel))
        asked = error.seconds if isinstance(error, RetryLater) else 0
        not_before = asked and time.time() + asked
        await self._update(entry, error=reason, attempts=entry.attempts + 1, not_before=not_before)
        longest = _UNREACHABLE_PAUSE if isinstance(error, Unreachable) else _MAX_PAUSE
        pause = next(islice(backoff(0.5, longest), entry.attempts, None))
        await self._workers.pause(to, asked or pause)

    async def _give_up(self, entry: Entry, reason: str) -> None:
        to, reason = entry.at, self._redact(reason)
        log.error("message %d to %s/%s failed: %s", entry.id, to.channel, to.chat, reason)
        self._bus.publish(DeliveryFailed(to.channel))
        await self._update(entry, state="failed", error=reason)

    async def _update(self, entry: Entry, **columns: object) -> None:
        """Update the row, however long that takes: a send that is forgotten would be repeated."""
        await retry_until_stored(lambda: self._db.write(outbox.update, entry.id, **columns))
