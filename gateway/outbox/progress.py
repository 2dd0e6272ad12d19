"""The live progress message: silent, disposable, and always giving way to answers.

When its work is over it is deleted, unless the outbox takes it over to make it the turn's receipt.
Where a draft streams the agent's words, it has only the finished ones, and no edit is for them.
"""

import asyncio
import logging
import time
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import islice

from gateway.base.backoff import backoff
from gateway.base.events import EventBus
from gateway.base.redaction import Redactor
from gateway.base.tasks import describe
from gateway.channels.channels import Channels
from gateway.channels.running import RunningChannel
from gateway.contract.channel import ChannelError, OutcomeUnknown, Refused, Unreachable
from gateway.contract.extension import Delivered
from gateway.contract.messages import Outgoing
from gateway.contract.views import Address
from gateway.outbox import progress_text
from gateway.outbox.drafts import Drafts
from gateway.outbox.progress_text import Work
from gateway.outbox.sender import OutboxSender
from gateway.outbox.workers import SendingWorkers
from gateway.store import progress_messages, values
from gateway.store.database import Connection, Database

log = logging.getLogger(__name__)

_OWNER = "progress"
_FIRST_DELAY = 0.5  # A quick answer needs no progress message.
#: A quick turn's progress message, answer and receipt would use up a chat's flood limit.
_FIRST_DELAY_WITHOUT_WORDS = 2.0
_STREAM_GAP = 1.6
_CHANGE_GAP = 3.3  # Long enough to leave the first streamed words a place in any flood limit.
_DELETE_ATTEMPTS = 8
_CALL_AWAITED = 5.0
_REPEAT_TIMEOUT = 30.0  # A platform remembers the key of a send only for a short while.


@dataclass
class _Shown:
    """A progress message that is in a chat, and what it says."""

    to: Address
    platform_id: str
    work_id: str
    at: float = 0.0
    body: str | None = ""  #: Without any words that drafts stream. None if it is out of date.
    headline: str = ""
    has_text: bool = False


@dataclass(frozen=True)
class _Call:
    """A send, edit or deletion that is under way."""

    sends_to: Address | None  #: None unless it is a send.
    returned: asyncio.Future[None] = field(default_factory=asyncio.Future)


class ProgressMessages:
    """Sends, edits and deletes each session's progress message."""

    def __init__(
        self,
        db: Database,
        channels: Channels,
        sender: OutboxSender,
        bus: EventBus,
        redact: Redactor,
    ) -> None:
        self._db, self._channels, self._sender = db, channels, sender
        self._bus, self._redact = bus, redact
        self._workers: SendingWorkers[str] = SendingWorkers("progress of", self._follow)
        self._drafts = Drafts(channels, sender, bus, redact, self._show_words)
        self._wanted: dict[str, Work] = {}
        self._shown: dict[str, _Shown] = {}
        self._receipts_due: dict[str, Collection[str]] = {}
        self._calls: dict[str, _Call] = {}
        self._started = False

    def update(self, session: str, work: Work | None, receipts_due: Collection[str]) -> None:
        """Have the session's chat show this work, or no progress message.

        A message about one of the stretches of work in `receipts_due` stays until `hand_over`.
        """
        self._receipts_due.pop(session, None)
        if receipts_due:
            self._receipts_due[session] = receipts_due
        if work:
            self._wanted[session] = work
        else:
            self._wanted.pop(session, None)
        self._drafts.update(session, work)
        if self._started and (session in self._workers or self._work(session)):
            self._workers.wake(session)

    async def message_id(self, session: str, work_id: str | None) -> str | None:
        """The platform's id of the message about some finished work, once it is left in peace."""
        if call := self._calls.get(session):
            await asyncio.wait([call.returned], timeout=_CALL_AWAITED)
            if not call.returned.done():
                return None
        match await self._db.read(values.get, _OWNER, session):
            case [_, _, str(platform_id), shown] if shown == work_id:
                return platform_id
        return None

    async def session_of(self, at: Address, platform_id: str, *, wait: bool) -> str | None:
        """The session whose progress a chat shows, or showed, under this id.

        A chat shows a message before the gateway learns its id, so `wait` waits for a send.
        """
        calls = [call for call in self._calls.values() if wait and call.sends_to == at]
        session = await self._db.read(progress_messages.session_of, at, platform_id)
        if session or not calls:
            return session
        await asyncio.wait([call.returned for call in calls], timeout=_CALL_AWAITED)
        return await self._db.read(progress_messages.session_of, at, platform_id)

    def hand_over(self, db: Connection, session: str) -> None:
        """Part of a transaction: the session's message is no longer a progress message."""
        values.put(db, _OWNER, session, None)
        db.after_commit.append(lambda: self._shown.pop(session, None))

    async def start(self) -> None:
        """Take over the messages that the previous gateway left."""
        stored = await self._db.read(values.of, _OWNER)
        for session, (channel, chat, platform_id, work_id) in stored.items():
            self._shown[session] = _Shown(Address(channel, chat), platform_id, work_id)
        self._started = True
        for session in {*stored, *self._wanted}:
            self._workers.wake(session)

    async def close(self, grace: float) -> None:
        """After `grace`, finish the sends that are under way: their ids must be stored."""
        await self._workers.drain(grace)
        await asyncio.gather(self._workers.close(), self._drafts.close())

    def _work(self, session: str) -> Work | None:
        work = self._wanted.get(session)
        if not (work and self._channels.limits(work.to.channel).edits):
            return None
        if work.text and self._drafts.streams(session, work):
            return replace(work, text="", streaming=False)
        return work

    def _show_words(self, session: str) -> None:
        """The session's draft no longer shows its words."""
        if shown := self._shown.get(session):
            shown.body = None
        if session in self._workers:
            self._workers.wake(session)

    async def _follow(self, session: str) -> None:
        while (work := self._work(session)) or session in self._shown:
            shown = self._shown.get(session)
            if work and (not shown or shown.work_id == work.id):
                await self._keep_up_to_date(session, work.id)
            elif shown and shown.work_id in self._receipts_due.get(session, ()):
                await self._workers.pause(session, 60)
            else:
                with self._calling(session):
                    await self._remove(session)

    @contextmanager
    def _calling(self, session: str, sends_to: Address | None = None) -> Iterator[None]:
        """A call that is under way could overwrite the receipt, or delete it."""
        self._calls[session] = _Call(sends_to)
        try:
            yield
        finally:
            self._calls.pop(session).returned.set_result(None)

    async def _keep_up_to_date(self, session: str, work_id: str) -> None:
        began = time.monotonic()
        not_before, pauses = began + _FIRST_DELAY, backoff(2, 120)
        while (work := self._work(session)) and work.id == work_id:
            running = self._channels.get(work.to.channel)
            assert running
            wait = max(not_before - time.monotonic(), 0) or self._delay(running, session, work)
            if not (work.streaming or session in self._shown):
                wait = max(wait, began + _FIRST_DELAY_WITHOUT_WORDS - time.monotonic())
            if wait > 0:
                await self._workers.pause(session, wait)
                continue
            if session in self._shown and self._drafts.ends_in(session, work.to) is not None:
                with self._calling(session):  # An edit would leave the draft, and its words twice.
                    await self._remove(session)
                continue
            try:
                async with self._workers.sending():
                    with self._calling(session, None if session in self._shown else work.to):
                        await self._show(running, session, work)
            except ChannelError as error:
                log.info("no progress message in %s/%s: %s", running.name, work.to.chat, error)
                # A second attempt at a send that may have worked could leave two behind.
                may_exist = isinstance(error, OutcomeUnknown) and session not in self._shown
                hopeless = may_exist or isinstance(error, Refused | Unreachable)
                not_before = time.monotonic() + (3600 if hopeless else next(pauses))

    def _delay(self, running: RunningChannel, session: str, work: Work) -> float:
        """Seconds until the message should next be sent or edited."""
        shown, now, chat = self._shown.get(session), time.time(), work.to.chat
        if not shown:
            # A card ends the draft in which the agent gave its reason for asking.
            has_reason = work.said and self._drafts.streams(session, work)
            due = 3600.0 if work.asking and not has_reason else 0.0
        elif (draft_ends_in := self._drafts.ends_in(session, work.to)) is not None:
            due = draft_ends_in
        elif work.text and not shown.has_text:
            due = 0.0
        elif (since := time.monotonic() - shown.at) < _STREAM_GAP:
            due = _STREAM_GAP - since
        elif progress_text.body(work, self._redact) != shown.body:
            due = 0.0 if work.streaming else _CHANGE_GAP - since
        elif progress_text.headline(work, now).partition("·")[0] != shown.headline:
            due = _CHANGE_GAP - since
        else:  # Only the time has changed.
            young = work.busy and now - work.since < 120
            due = 3600.0 if work.asking else (10 if young else 60) - since
        if due <= 0 and self._sender.is_busy(work.to):
            return 0.25 if running.healthy else 5.0
        rates = running.rates(chat, edit=bool(shown))
        return max(due, running.limiter.delay(chat, rates, spare=True))

    async def _show(self, running: RunningChannel, session: str, work: Work) -> None:
        to, headline = work.to, progress_text.headline(work, time.time())
        body = progress_text.body(work, self._redact)
        text = progress_text.body(replace(work, text=work.text or work.said), self._redact)
        buttons = progress_text.buttons(work, session, self._redact)
        shown, message, began = self._shown.get(session), None, time.time()
        try:
            # At once, while the limits have room.
            async with running.writing(to.chat, edit=bool(shown)) as channel:
                part = (await running.render(f"{headline}\n{text}"))[0]
                if shown:
                    await channel.edit(to.chat, shown.platform_id, part, buttons)
                else:
                    key = uuid.uuid4().hex
                    message = Outgoing(key=key, part=part, buttons=buttons, silent=True)
                    platform_id = await channel.send(to.chat, message)
        except OutcomeUnknown:
            if not (message and running.channel.limits.deduplicates):
                raise
            platform_id = await _send_again(running, to, replace(message, unsure_since=began))
        if not shown:
            shown = self._shown[session] = _Shown(to, platform_id, work.id)
            await self._db.write(_store, session, shown)
            self._bus.publish(Delivered(to))
        shown.at, shown.body, shown.headline = time.monotonic(), body, headline.partition("·")[0]
        shown.has_text = shown.has_text or bool(work.text)

    async def _remove(self, session: str) -> None:
        shown = self._shown[session]
        await self._sender.wait_until_done(shown.to, 5)
        for pause in islice(backoff(1, 60), _DELETE_ATTEMPTS):
            if not (running := self._channels.get(shown.to.channel)):
                break
            try:
                async with running.calling(shown.to.chat) as channel:
                    await channel.delete(shown.to.chat, shown.platform_id)
                break
            except (Refused, Unreachable):
                break
            except ChannelError:
                await asyncio.sleep(max(pause, running.limiter.delay(shown.to.chat, ())))
        await self._db.write(values.put, _OWNER, session, None)
        del self._shown[session]


async def _send_again(running: RunningChannel, to: Address, message: Outgoing) -> str:
    """Learn the id of a message that may have arrived: without it, the message stays for good."""
    try:
        async with (
            asyncio.timeout(_REPEAT_TIMEOUT),
            running.writing(to.chat, spare=True) as channel,
        ):
            return await channel.send(to.chat, message)
    except (ChannelError, TimeoutError) as error:  # The first attempt's outcome is still unknown.
        raise OutcomeUnknown(describe(error)) from error


def _store(db: Connection, session: str, shown: _Shown) -> None:
    to = shown.to
    values.put(db, _OWNER, session, [to.channel, to.chat, shown.platform_id, shown.work_id])
    progress_messages.add(db, to, shown.platform_id, session)
