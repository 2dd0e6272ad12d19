"""The live progress message: silent, disposable, and always giving way to answers."""

import asyncio
import logging
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass

from gateway.app.context import Context
from gateway.base.backoff import backoff
from gateway.base.bus import Stepped
from gateway.base.tasks import Lanes
from gateway.channels.running import Channels, Link
from gateway.contract.channel import ChannelError, OutcomeUnknown, Refused, Unreachable
from gateway.contract.extension import Delivered
from gateway.contract.messages import Outgoing
from gateway.contract.views import Address
from gateway.outbox import progress_text as card
from gateway.outbox.sender import Courier
from gateway.sessions.machine.state import SessionState
from gateway.store import facts

log = logging.getLogger(__name__)

_OWNER = "progress"
_FIRST_DELAY = 0.5  # A quick answer needs no progress message.
_STREAM_GAP = 1.6
_CHANGE_GAP = 3.3  # Long enough to leave the first streamed words a place in any flood limit.
_DELETE_ATTEMPTS = 8


@dataclass
class _Shown:
    to: Address
    message: str
    episode: str
    at: float = 0.0
    body: str = ""
    headline: str = ""
    streaming: bool = False


class Progress:
    def __init__(
        self,
        context: Context,
        channels: Channels,
        courier: Courier,
        look: Callable[[str], tuple[Address, SessionState] | None],
    ) -> None:
        """`look` gives a session's state, if its chat is on it."""
        self._context, self._channels, self._courier, self._look = context, channels, courier, look
        self._lanes: Lanes[str] = Lanes("progress of", self._follow)
        self._shown: dict[str, _Shown] = {}

    async def start(self, sessions: list[str]) -> None:
        stored = await self._context.db.read(facts.of, _OWNER)
        for session, (channel, chat, message, episode) in stored.items():
            self._shown[session] = _Shown(Address(channel, chat), message, episode)
        for session in {*stored, *sessions}:
            self._lanes.wake(session)
        self._context.bus.listen(Stepped, self._stepped)

    async def close(self, grace: float) -> None:
        await self._lanes.drain(grace)
        await self._lanes.close()

    def _stepped(self, event: Stepped) -> None:
        if event.session in self._lanes or self._episode(event.session):
            self._lanes.wake(event.session)

    def _episode(self, session: str) -> str | None:
        seen = self._look(session)
        if not seen or not self._channels.limits(seen[0].channel).edits:
            return None
        return card.episode(seen[1])

    async def _follow(self, session: str) -> None:
        while (episode := self._episode(session)) or session in self._shown:
            if session in self._shown and self._shown[session].episode != episode:
                await self._remove(session)
            elif episode:
                await self._accompany(session, episode)

    async def _accompany(self, session: str, episode: str) -> None:
        not_before, pauses = time.monotonic() + _FIRST_DELAY, backoff(2, 120)
        while self._episode(session) == episode:
            to, state = self._look(session) or (None, None)
            link = to and self._channels.get(to.channel)
            assert to and state and link
            wait = max(not_before - time.monotonic(), 0) or self._wait(link, to, session, state)
            if wait > 0:
                await self._lanes.pause(session, wait)
                continue
            try:
                await self._show(link, to, session, state, episode)
            except ChannelError as error:
                log.info("no progress message in %s/%s: %s", to.channel, to.chat, error)
                # A second attempt at a send that may have worked could leave two behind.
                may_exist = isinstance(error, OutcomeUnknown) and session not in self._shown
                hopeless = may_exist or isinstance(error, Refused | Unreachable)
                not_before = time.monotonic() + (3600 if hopeless else next(pauses))

    def _wait(self, link: Link, to: Address, session: str, state: SessionState) -> float:
        """Seconds until the message should next be sent or edited."""
        shown, now = self._shown.get(session), time.time()
        if not shown:
            due = 3600.0 if state.asks else 0.0
        elif card.draft(state) and not shown.streaming:
            due = 0.0
        elif (since := time.monotonic() - shown.at) < _STREAM_GAP:
            due = _STREAM_GAP - since
        elif card.body(state, self._context.redact) != shown.body:
            due = 0.0 if state.turn and state.turn.draft else _CHANGE_GAP - since
        elif card.headline(state, now).partition("·")[0] != shown.headline:
            due = _CHANGE_GAP - since
        else:  # Only the time has changed.
            young = state.busy_since and now - state.busy_since < 120
            due = 3600.0 if state.asks else (10 if young else 60) - since
        if due <= 0 and self._courier.is_busy(to):
            return 0.25 if link.healthy else 5.0
        return max(due, link.pacer.delay(to.chat, link.channel.rates(to.chat), spare=True))

    async def _show(
        self, link: Link, to: Address, session: str, state: SessionState, episode: str
    ) -> None:
        headline, body = card.headline(state, time.time()), card.body(state, self._context.redact)
        buttons, streaming = card.buttons(state, session), bool(card.draft(state))
        link.pacer.spend(link.channel.rates(to.chat))
        part = (await link.render(f"{headline}\n{body}"))[0]
        if shown := self._shown.get(session):
            async with link.calling(to.chat) as channel:
                await channel.edit(to.chat, shown.message, part, buttons)
        else:
            message = Outgoing(key=uuid.uuid4().hex, part=part, buttons=buttons, silent=True)
            async with link.calling(to.chat) as channel:
                shown = _Shown(to, await channel.send(to.chat, message), episode)
            self._shown[session] = shown
            record = [to.channel, to.chat, shown.message, episode]
            await self._context.db.write(facts.put, _OWNER, session, record)
            self._context.bus.publish(Delivered(to))
        shown.at, shown.body, shown.headline = time.monotonic(), body, headline.partition("·")[0]
        shown.streaming = shown.streaming or streaming

    async def _remove(self, session: str) -> None:
        shown = self._shown[session]
        await self._courier.wait_until_done(shown.to, 5)
        for _, pause in zip(range(_DELETE_ATTEMPTS), backoff(1, 60), strict=False):
            if not (link := self._channels.get(shown.to.channel)):
                break
            try:
                async with link.calling(shown.to.chat) as channel:
                    await channel.delete(shown.to.chat, shown.message)
                break
            except (Refused, Unreachable):
                break
            except ChannelError:
                await asyncio.sleep(max(pause, link.pacer.delay(shown.to.chat, ())))
        await self._context.db.write(facts.put, _OWNER, session, None)
        del self._shown[session]
