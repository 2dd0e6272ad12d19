"""Drafts: the words that an agent is writing, in chats that can show them without a message.

Some apps let nobody write while a draft shows, so none is kept alive: words that are finished, or
have not changed for a draft's lifetime, are the progress message's to show. Only a new message
ends a draft, so the progress message is sent anew for that.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from gateway.base.events import EventBus
from gateway.base.redaction import Redactor
from gateway.base.tasks import KeyedWorkers
from gateway.channels.channels import Channels
from gateway.channels.running import MessageSent, RunningChannel
from gateway.contract.channel import ChannelError, OutcomeUnknown, Refused, RetryLater
from gateway.contract.views import Address
from gateway.outbox import progress_text
from gateway.outbox.progress_text import Work
from gateway.outbox.sender import OutboxSender

log = logging.getLogger(__name__)

_FIRST_DELAY = 0.1  # An answer that comes at once needs no draft.
_LATER_DELAY = 1.5  # Nor does a short remark between tool calls, whose draft would need ending.
_GAP = 1.0
_LIFETIME = 30.0
_END_DELAY = 1.0  # Time for an answer, or a card, to end the draft of finished words.
_SLOW_CALL = 2.0
_PAUSE_AFTER_FAILURE = 30.0
_PAUSE_AFTER_REFUSAL = 3600.0
_LONGEST_RENDERED = 16_000


@dataclass
class _Draft:
    """What a session's draft should show, and what it does. Times are monotonic."""

    to: Address
    work: Work | None = None  #: None unless words are being written.
    since: float = 0.0  #: When the writing began, or ended.
    words: str = ""  #: As of the latest call.
    words_at: float = 0.0
    not_before: float = 0.0
    shown_until: float = 0.0
    slow: bool = False  #: A call has been under way for long.

    @property
    def shown(self) -> bool:
        return time.monotonic() < self.shown_until

    @property
    def stalled(self) -> bool:
        unchanged = self.work is not None and self.work.draft == self.words
        return unchanged and time.monotonic() >= self.words_at + _LIFETIME


class Drafts:
    """Keeps each session's draft up to date. No message ever waits for one of its calls.

    `released` is called with a session whose words the progress message must now show.
    """

    def __init__(
        self,
        channels: Channels,
        sender: OutboxSender,
        bus: EventBus,
        redact: Redactor,
        released: Callable[[str], None],
    ) -> None:
        self._channels, self._sender, self._redact = channels, sender, redact
        self._released = released
        self._workers: KeyedWorkers[str] = KeyedWorkers("draft of", self._follow)
        self._drafts: dict[str, _Draft] = {}
        self._paused_until: dict[Address, float] = {}
        bus.listen(MessageSent, self._message_sent)

    def update(self, session: str, work: Work | None) -> None:
        """Have the session's chat show the words that are being written for this work, if any."""
        if work and not (work.draft and self._available(work.to)):
            work = None
        if work and session not in self._drafts:
            self._drafts[session] = _Draft(work.to)
        if draft := self._drafts.get(session):
            if bool(work) != bool(draft.work):
                draft.since = time.monotonic()
            draft.work, draft.to = work, work.to if work else draft.to
            self._workers.wake(session)

    def streams(self, session: str, work: Work) -> bool:
        """Whether the words that the session writes are a draft's to show, at present."""
        if (draft := self._drafts.get(session)) and draft.work:
            return self._available(work.to) and not (draft.slow or draft.stalled)
        return not work.draft and self._available(work.to)

    def ends_in(self, session: str, to: Address) -> float | None:
        """If a draft still shows finished words, the seconds until a message should end it."""
        draft = self._drafts.get(session)
        if not (draft and draft.shown and draft.to == to and not draft.work):
            return None
        return max(draft.since + _END_DELAY - time.monotonic(), 0)

    async def close(self) -> None:
        await self._workers.close()

    def _available(self, to: Address) -> bool:
        running = self._channels.get(to.channel)
        if not (running and running.channel.limits.edits and running.channel.draft_rates(to.chat)):
            return False
        return time.monotonic() >= self._paused_until.get(to, 0)

    def _message_sent(self, event: MessageSent) -> None:
        for session, draft in self._drafts.items():
            if draft.to == event.to:
                if not draft.stalled:
                    draft.words = ""
                draft.shown_until = draft.not_before = 0
                self._workers.wake(session)

    async def _follow(self, session: str) -> None:
        while draft := self._drafts.get(session):
            running = self._channels.get(draft.to.channel)
            if not (running and (draft.work or draft.shown)):
                del self._drafts[session]
            elif not draft.work:
                await self._workers.pause(session, draft.shown_until - time.monotonic())
            elif draft.stalled:
                self._released(session)
                await self._workers.pause(session, 3600)
            elif (wait := self._delay(running, draft, draft.work)) > 0:
                await self._workers.pause(session, wait)
            else:
                await self._show(running, session, draft, draft.work)

    def _delay(self, running: RunningChannel, draft: _Draft, work: Work) -> float:
        """Seconds until the draft should next be shown."""
        now, chat = time.monotonic(), draft.to.chat
        if work.draft == draft.words:
            return max(draft.words_at + _LIFETIME - now, 0.01)
        delay = _LATER_DELAY if work.said and not draft.shown else _FIRST_DELAY
        due = max(draft.since + delay, draft.not_before)
        if due <= now and self._sender.is_busy(draft.to):  # A message is about to end the draft.
            return _FIRST_DELAY if running.healthy else 5.0
        return max(due - now, running.limiter.delay(chat, running.channel.draft_rates(chat)))

    async def _show(self, running: RunningChannel, session: str, draft: _Draft, work: Work) -> None:
        to, words = work.to, self._redact.unfinished(work.draft)
        draft.words, draft.words_at = work.draft, time.monotonic()
        too_long = len(words) > _LONGEST_RENDERED
        parts = await running.render(progress_text.tail(words) if too_long else words)
        if not (parts and draft.work):
            return
        # Under a key of its own, a pause that is asked of drafts holds up no message.
        key, rates = f"drafts in {to.chat}", running.channel.draft_rates(to.chat)
        try:
            with self._watched(session, draft):
                async with running.limiter.call(key, rates), running.calling(key) as channel:
                    await channel.draft(to.chat, work.id, parts[-1])
        except ChannelError as error:
            self._give_up(session, draft, error)
            if not isinstance(error, OutcomeUnknown):
                return
        now = time.monotonic()
        draft.shown_until, draft.not_before = now + _LIFETIME, now + _GAP
        if not draft.work:  # The words were finished during the call.
            self._released(session)

    def _give_up(self, session: str, draft: _Draft, error: ChannelError) -> None:
        to, now = draft.to, time.monotonic()
        pause = _PAUSE_AFTER_REFUSAL if isinstance(error, Refused) else _PAUSE_AFTER_FAILURE
        if isinstance(error, RetryLater):
            pause = max(pause, error.seconds)
        log.info("no drafts in %s/%s for %g s: %s", to.channel, to.chat, pause, error)
        self._paused_until = {at: end for at, end in self._paused_until.items() if end > now}
        self._paused_until[to] = now + pause
        self.update(session, None)
        self._released(session)

    @contextmanager
    def _watched(self, session: str, draft: _Draft) -> Iterator[None]:
        """A slow call is awaited, since its draft may yet need ending. The words do not wait."""

        def release() -> None:
            draft.slow = True
            self._released(session)

        timer = asyncio.get_running_loop().call_later(_SLOW_CALL, release)
        try:
            yield
        finally:
            timer.cancel()
            draft.slow = False
