"""Bringing what a sandbox has to say to the chats that use it."""

from functools import partial

from gateway.base.digests import digest
from gateway.base.events import EventBus
from gateway.base.tasks import Tasks
from gateway.config.model import LiveConfig
from gateway.kit.retrying import retry_until_stored
from gateway.outbox.outbox import Outbox
from gateway.sandboxes.notices import Notice
from gateway.sessions.launch import workspace_folder
from gateway.sessions.manager import SessionManager
from gateway.store import sessions
from gateway.store.database import Database
from gateway.store.outbox import OutboxMessage
from gateway.store.sessions import SessionRecord


class SandboxNotices:
    def __init__(
        self,
        config: LiveConfig,
        db: Database,
        manager: SessionManager,
        outbox: Outbox,
        bus: EventBus,
        tasks: Tasks,
    ) -> None:
        self._config, self._db, self._manager, self._outbox = config, db, manager, outbox
        self._tasks = tasks
        bus.listen(Notice, self._heard)

    def _heard(self, notice: Notice) -> None:
        self._tasks.spawn(retry_until_stored(partial(self._post, notice)), "sandbox notice")

    async def _post(self, notice: Notice) -> None:
        for record in await self._concerned(notice):
            subject = digest(repr((record.address, record.agent, notice.subject)), 24)
            message = OutboxMessage(notice.text, key=f"sandbox:{subject}")
            await self._outbox.post(record.address, message, record.id)

    async def _concerned(self, notice: Notice) -> list[SessionRecord]:
        """Those at work there. For a service or a shell command, the one that was used last."""

        def is_there(record: SessionRecord) -> bool:
            folder = workspace_folder(self._config.on(record.machine).current, record)
            return record.machine == notice.plan.machine and notice.plan.serves(
                record.agent, folder
            )

        at_work = [s.record for s in self._manager.active() if s.view.state != "idle"]
        if found := list(filter(is_there, at_work)):
            return found
        listed = await self._db.read(sessions.listing, agents=[notice.plan.agent])
        latest_first = sorted(listed, key=lambda each: each.used_at, reverse=True)
        return [each.record for each in latest_first if is_there(each.record)][:1]
