"""Emptying the outbox: in order within each chat, and with no chat waiting for another."""

import asyncio
import json
import logging
import time
import uuid
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from gateway.app.context import Context
from gateway.base.bus import DeliveryFailed
from gateway.base.markdown import escape
from gateway.base.tasks import Lanes
from gateway.channels.running import Channels, Link, Reachable
from gateway.contract.channel import (
    ChannelError,
    Moved,
    OutcomeUnknown,
    Refused,
    RetryLater,
    Unreachable,
)
from gateway.contract.extension import Delivered, Reply
from gateway.contract.messages import Outgoing, Part
from gateway.contract.views import Address
from gateway.outbox import files as enclosures
from gateway.store import outbox
from gateway.store.database import Connection, insist
from gateway.store.outbox import Entry, Letter

log = logging.getLogger(__name__)

_PREVIEW = 1500
_UPLOAD_PATIENCE = 300.0
_SEND_PATIENCE = 30.0
_LONGEST_PAUSE = 30.0
_UNREACHABLE_PAUSE = 900.0  # A message from that chat ends the pause early.


class Courier:
    def __init__(
        self,
        context: Context,
        channels: Channels,
        moved: Callable[[Address, Address], Awaitable[None]],
    ) -> None:
        self._context, self._db, self._channels, self._moved = context, context.db, channels, moved
        self._lanes: Lanes[Address] = Lanes("delivery to", self._deliver_all)
        context.bus.listen(Reachable, self._hurry)

    def enclose(
        self, db: Connection, to: Address, letter: Letter, session: str | None = None
    ) -> None:
        """Add a letter to the outbox, as part of a transaction."""
        redact = self._context.redact
        buttons = tuple(
            tuple(replace(button, label=redact(button.label)) for button in row)
            for row in letter.buttons
        )
        letter = replace(letter, text=redact(letter.text), buttons=buttons)
        outbox.add(db, letter.key or uuid.uuid4().hex, to, letter, session)
        db.after_commit.append(partial(self._lanes.wake, to))

    async def post(self, to: Address, letter: Letter) -> None:
        await self._db.write(self.enclose, to, letter)

    async def stage(self, to: Address, files: Sequence[Path]) -> tuple[str, ...]:
        if not files:
            return ()
        largest = self._channels.limits(to.channel).upload_bytes
        return await asyncio.to_thread(enclosures.stage, self._context, files, largest)

    async def letter_for(self, to: Address, reply: Reply, key: str) -> Letter:
        return Letter(reply.text, reply.buttons, await self.stage(to, reply.files), key=key)

    async def resume(self) -> None:
        for to in await self._db.read(outbox.pending_chats):
            self._lanes.wake(to)

    def is_busy(self, to: Address) -> bool:
        return to in self._lanes

    async def wait_until_done(self, to: Address, seconds: float) -> None:
        await self._lanes.join(to, seconds)

    def nudge(self, to: Address) -> None:
        if self.is_busy(to):
            self._lanes.wake(to)

    async def drain(self, seconds: float) -> None:
        """A send that is cut off has to be repeated, so those under way get a moment."""
        await self._lanes.drain(seconds)

    async def close(self) -> None:
        await self._lanes.close()

    def _hurry(self, event: Reachable) -> None:
        for to in self._lanes.active():
            if to.channel == event.channel:
                self._lanes.wake(to)

    async def _deliver_all(self, to: Address) -> None:
        while entry := await self._next(to):
            link = self._channels.get(to.channel)
            if time.time() - entry.created_at > self._context.config.limits.deliver_for:
                await self._give_up(entry, entry.error or "the channel was not running")
            elif not link:
                return
            else:
                await self._attempt(link, entry)

    async def _next(self, to: Address) -> Entry | None:
        """If a first attempt can follow at once, it is noted in the same visit to the store."""
        link = self._channels.get(to.channel)
        if link and not link.pacer.delay(to.chat, link.channel.rates(to.chat)):
            return await self._db.write(outbox.claim, to)
        return await self._db.read(outbox.head, to)

    async def _attempt(self, link: Link, entry: Entry) -> None:
        to = entry.at
        if (wait := entry.not_before - time.time()) > 0:
            link.pacer.pause(to.chat, wait)
        try:
            await (self._amend if entry.letter.amends else self._send)(link, entry)
        except Moved as moved:
            await self._moved(to, Address(to.channel, moved.chat))
        except Refused as error:
            await self._give_up(entry, str(error))
            if entry.letter.files:
                notice = f"⚠️ A file could not be delivered: {escape(str(error))}"
                await self.post(to, Letter(notice))
        except ChannelError as error:
            reason = self._context.redact(str(error))
            log.warning("delivery to %s/%s is delayed: %s", to.channel, to.chat, reason)
            self._context.bus.publish(DeliveryFailed(to.channel))
            asked = error.seconds if isinstance(error, RetryLater) else 0
            changes = {"attempts": entry.attempts + 1, "not_before": asked and time.time() + asked}
            await self._note(entry, error=reason, **changes)
            longest = _UNREACHABLE_PAUSE if isinstance(error, Unreachable) else _LONGEST_PAUSE
            await self._lanes.pause(to, asked or min(0.5 * 2 ** min(entry.attempts, 12), longest))

    async def _send(self, link: Link, entry: Entry) -> None:
        chat, letter = entry.at.chat, entry.letter
        parts, files = await self._pieces(link, entry)
        unsure_since = entry.unsure_since
        messages = [
            Outgoing(
                key=f"{entry.key}/{number}",
                part=part,
                file=file,
                buttons=letter.buttons if number == len(parts) - 1 else (),
                silent=letter.silent,
                reply_to=letter.reply_to if number == 0 else None,
            )
            for number, (part, file) in enumerate(
                [*((part, None) for part in parts), *((Part(""), Path(f)) for f in files)]
            )
        ]
        for number, message in enumerate(messages[entry.sent :], entry.sent):
            await link.pacer.wait_for_turn(chat, link.channel.rates(chat))
            # Noted first: if we die during the call, nobody will know how it went.
            if not (unsure_since or (entry.claimed and number == entry.sent)):
                await self._db.write(outbox.update, entry.id, unsure_since=time.time())
            try:
                patience = _UPLOAD_PATIENCE if message.file else _SEND_PATIENCE
                async with link.calling(chat, patience) as channel:
                    sent = await channel.send(chat, replace(message, unsure_since=unsure_since))
            except ChannelError as error:
                if not isinstance(error, OutcomeUnknown):
                    await self._note(entry, unsure_since=unsure_since)
                raise
            unsure_since = None
            done = {"state": "sent", "parts": None} if number == len(messages) - 1 else {}
            last_text = {} if message.file else {"message": sent}
            await self._note(entry, sent=number + 1, unsure_since=None, **done, **last_text)
            self._context.bus.publish(Delivered(entry.at))
        if entry.sent >= len(messages):
            await self._note(entry, state="sent")
        if files:
            await asyncio.to_thread(enclosures.discard, files)

    async def _pieces(self, link: Link, entry: Entry) -> tuple[Sequence[Part], Sequence[str]]:
        text, files = entry.letter.text, entry.letter.files
        longest = link.channel.limits.long_text
        if longest and len(text) > longest:
            whole = await asyncio.to_thread(
                enclosures.keep, self._context, "answer.md", text.encode(), f"letter-{entry.id}"
            )
            preview = text[:_PREVIEW].rpartition("\n")[0] or text[:_PREVIEW]
            text = f"*All {len(text):,} characters are in the file below. It begins:*\n\n{preview}"
            files = (str(whole), *files)
        for file in files:
            if not await asyncio.to_thread(Path(file).is_file):
                raise Refused(f"the copy of {Path(file).name} is gone")
        if entry.parts:
            return [Part(**part) for part in json.loads(entry.parts)], files
        parts = await link.render(text)
        if len(parts) > 1:  # Another release might split it elsewhere, and so skip or repeat text.
            await self._note(entry, parts=json.dumps([asdict(part) for part in parts]))
        return parts, files

    async def _amend(self, link: Link, entry: Entry) -> None:
        chat, letter = entry.at.chat, entry.letter
        original = await self._db.read(outbox.by_key, letter.amends or "")
        if original and original.message and original.at == entry.at and link.channel.limits.edits:
            parts = await link.render(letter.text)
            await link.pacer.wait_for_turn(chat, link.channel.rates(chat))
            try:
                async with link.calling(chat) as channel:
                    await channel.edit(chat, original.message, parts[-1], letter.buttons)
            except (Refused, Unreachable) as error:  # Its stale buttons do no harm.
                log.info("a message in %s/%s stays as it was: %s", link.name, chat, error)
        await self._note(entry, state="sent")

    async def _give_up(self, entry: Entry, reason: str) -> None:
        reason = self._context.redact(reason)
        log.error(
            "letter %d to %s/%s failed: %s", entry.id, entry.at.channel, entry.at.chat, reason
        )
        self._context.bus.publish(DeliveryFailed(entry.at.channel))
        await self._note(entry, state="failed", error=reason)

    async def _note(self, entry: Entry, **columns: Any) -> None:
        """Insists: forgetting that a message went out would send it again."""
        await insist(lambda: self._db.write(outbox.update, entry.id, **columns))
