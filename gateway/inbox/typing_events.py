"""Starting a chat's agent while somebody types there."""

import time
from contextlib import suppress

from gateway.base.tasks import Tasks
from gateway.contract.extension import StoreError, UserError
from gateway.contract.messages import Incoming, Sender
from gateway.contract.views import Address
from gateway.inbox.access import Access
from gateway.inbox.inbox import Inbox
from gateway.sessions.manager import SessionManager
from gateway.store import inbox
from gateway.store.database import Connection, Database

#: A platform repeats the event every few seconds, and an agent may fail at every start.
_BETWEEN_STARTS = 120.0


class TypingEvents:
    def __init__(
        self, db: Database, access: Access, inbox: Inbox, sessions: SessionManager, tasks: Tasks
    ) -> None:
        self._db, self._access, self._inbox = db, access, inbox
        self._sessions, self._tasks = sessions, tasks
        self._handling: set[Address] = set()
        self._paused_until: dict[Address, float] = {}

    def heard(self, at: Address, sender: Sender, *, private: bool, threaded: bool) -> None:
        if at in self._handling or self._paused_until.get(at, 0) > time.monotonic():
            return
        if (private or threaded) and self._access.allows(at.channel, sender):
            self._handling.add(at)
            self._tasks.spawn(self._handle(at, sender, private), "typing event")

    async def _handle(self, at: Address, sender: Sender, private: bool) -> None:
        try:
            with suppress(StoreError, UserError):  # The message will meet the same, and say so.
                session = await self._sessions.current(at)
                if not session or session.process.launch_id:
                    return
                person = await self._db.read(self._writer, at, sender, private)
                if person and self._sessions.start_early(session, person):
                    self._pause(at)
        finally:
            self._handling.discard(at)

    def _writer(self, db: Connection, at: Address, sender: Sender, private: bool) -> Sender | None:
        """The sender as a message would have it, if that message would reach the agent."""
        if not (private or self._inbox.hears_all_of_thread(db, at)):
            return None
        if sender.name:
            return sender
        last = inbox.latest_from(db, at, sender.id)  # Plugins set an agent up with the name.
        return last.body.sender if last and isinstance(last.body, Incoming) else None

    def _pause(self, at: Address) -> None:
        now = time.monotonic()
        self._paused_until = {chat: end for chat, end in self._paused_until.items() if end > now}
        self._paused_until[at] = now + _BETWEEN_STARTS
