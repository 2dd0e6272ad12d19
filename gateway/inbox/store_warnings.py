"""What people are told, and can still do, while the store fails. None of it needs the store."""

import asyncio
import logging
import math
import time
import uuid
from collections import deque
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Sequence
from contextlib import asynccontextmanager
from itertools import islice

from gateway.base.backoff import backoff
from gateway.base.tasks import Tasks
from gateway.channels.channels import Channels
from gateway.channels.running import RunningChannel
from gateway.contract.channel import ChannelError
from gateway.contract.messages import Incoming, Outgoing, Press
from gateway.contract.views import Address
from gateway.hosts.client import HostError
from gateway.inbox import prompt_text
from gateway.inbox.access import Access
from gateway.sessions.manager import SessionManager
from gateway.store.database import Database, StoreUnavailable, Trouble

log = logging.getLogger(__name__)

#: What is wrong, and what the admins can do about it.
_TROUBLES: dict[Trouble, tuple[str, str]] = {
    "locked": ("another program has locked its database", "Close that program."),
    "full": ("its disk is full or takes no writes", "Make room on the state directory's disk."),
    "damaged": ("its database is damaged", "Run `gateway doctor`, and restore a backup."),
}
_KILLED = "⏹ Stopped. Nothing can be saved just now, so the agent's background work ended too."
_NOT_KILLED = "⚠️ The agent could not be stopped: run `gateway stop` on its machine."
_NOT_FOUND = "Nothing was stopped. If an agent is at work, `gateway stop` on its machine ends it."

_WARN_AFTER = 3.0  # Shorter trouble passes unnoticed, since whatever failed is tried again.
_OVER_AFTER = 45.0  # Longer than any pause between those attempts.
_REPEAT_TO_WRITERS = 60.0
_REPEAT_TO_ADMINS = 3600.0
_ARRIVALS_KEPT = 2000
_ATTEMPTS = 6


class StoreWarnings:
    """Warns those who write, those who wait and the admins, and lets /stop end an agent."""

    def __init__(
        self,
        db: Database,
        channels: Channels,
        access: Access,
        sessions: SessionManager,
        waiting_chats: Callable[[], Iterable[Address]],
    ) -> None:
        self._channels, self._access = channels, access
        self._sessions, self._waiting_chats = sessions, waiting_chats
        self._tasks = Tasks()
        self._trouble: Trouble = "full"
        self._first_failure = self._last_failure = self._admins_warned = -math.inf
        self._warned: dict[Address, float] = {}  # When, during the present trouble.
        #: A channel offers what was not stored again and again, and it counts only once.
        self._seen: deque[tuple[Address, str]] = deque(maxlen=_ARRIVALS_KEPT)
        db.on_unavailable = self._failed

    async def close(self) -> None:
        await self._tasks.close()

    @asynccontextmanager
    async def receiving(
        self, channel: str, arrivals: Sequence[Incoming | Press]
    ) -> AsyncIterator[None]:
        """Around the storing of what people have sent."""
        try:
            if not self._access.loaded:
                await self._access.load()
            yield
        except StoreUnavailable:
            self._arrived(channel, arrivals)
            raise
        # A damaged database may take a message, and then fail at every attempt to handle it.
        if self._trouble == "damaged" and self._is_lasting():
            self._arrived(channel, arrivals)

    def _is_lasting(self) -> bool:
        is_over = time.monotonic() - self._last_failure > _OVER_AFTER
        return not is_over and self._last_failure - self._first_failure >= _WARN_AFTER

    def _failed(self, error: StoreUnavailable) -> None:
        now = time.monotonic()
        if now - self._last_failure > _OVER_AFTER:
            self._first_failure, self._warned = now, {}
        self._trouble, self._last_failure = error.trouble, now
        if not self._is_lasting():
            return
        for at in self._waiting_chats():
            if at not in self._warned:
                self._warn(at)
        if now - self._admins_warned > _REPEAT_TO_ADMINS:
            self._admins_warned = now
            for running in self._channels.configured():
                for admin in self._access.admins(running.name):
                    self._spawn(self._warn_admin(running, admin))

    def _arrived(self, channel: str, arrivals: Sequence[Incoming | Press]) -> None:
        for arrival in arrivals:
            at = Address(channel, arrival.chat)
            if (at, arrival.id) in self._seen or not self._is_for_the_bot(at, arrival):
                continue
            self._seen.append((at, arrival.id))
            text = arrival.data if isinstance(arrival, Press) else prompt_text.own_words([arrival])
            name, rest = prompt_text.split_command(text) or ("", "")
            if name.lower() == "stop":
                self._spawn(self._stop(at, rest.split() if isinstance(arrival, Press) else []))
            elif time.monotonic() - self._warned.get(at, -math.inf) > _REPEAT_TO_WRITERS:
                self._warn(at)

    def _is_for_the_bot(self, at: Address, arrival: Incoming | Press) -> bool:
        if not self._access.allows(at.channel, arrival.sender):
            return False
        if isinstance(arrival, Press) or arrival.private or arrival.addressed:
            return True
        return self._sessions.loaded_in(at) is not None

    async def _stop(self, at: Address, button: list[str]) -> None:
        """A Stop `button` names a session and its work."""
        session_id, work_id = button if len(button) == 2 else (None, None)
        session = self._sessions.loaded(session_id) if session_id else self._sessions.loaded_in(at)
        if not session:  # It may be in the part of the store that cannot be read.
            self._warned[at] = time.monotonic()
            return await self._send(at, f"{self._warning(at)}\n\n{_NOT_FOUND}")
        try:
            killed = session.record.address == at and await session.kill(work_id)
        except HostError:
            return await self._send(at, _NOT_KILLED)
        return await self._send(at, _KILLED) if killed else self._warn(at)

    def _warn(self, at: Address) -> None:
        self._warned[at] = time.monotonic()
        self._spawn(self._send(at, self._warning(at)))

    def _warning(self, at: Address) -> str:
        cause, remedy = _TROUBLES[self._trouble]
        stop = " /stop still ends a running turn." if self._sessions.loaded_in(at) else ""
        return (
            f"⚠️ The gateway cannot save anything: {cause}. Messages and answers wait until that is "
            f"put right.{stop}\n\nFor whoever runs it: {remedy}"
        )

    async def _warn_admin(self, running: RunningChannel, admin: str) -> None:
        try:
            async with running.calling(admin) as channel:
                chat = await channel.direct_chat(admin)
        except ChannelError as error:
            log.warning("cannot reach admin %s on %s: %s", admin, running.name, error)
        else:
            if chat and (at := Address(running.name, chat)) not in self._warned:
                self._warn(at)

    async def _send(self, at: Address, markdown: str) -> None:
        key = uuid.uuid4().hex
        for pause in islice(backoff(1, 30), _ATTEMPTS):
            if not (running := self._channels.get(at.channel)):
                return
            (part, *_) = await running.render(markdown)
            try:
                async with running.writing(at.chat) as channel:
                    await channel.send(at.chat, Outgoing(key=key, part=part))
                return
            except ChannelError as error:
                log.warning("cannot warn %s/%s: %s", at.channel, at.chat, error)
            await asyncio.sleep(pause)

    def _spawn(self, work: Coroutine[None, None, None]) -> None:
        self._tasks.spawn(work, "warning about the store")
