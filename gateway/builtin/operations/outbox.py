"""Operations on the messages that have not been delivered."""

from pydantic import Field

from gateway.base.markdown import shorten
from gateway.contract.extension import Extension, NoParams, NotFound, Operation, Params, RowId
from gateway.outbox.sender import OutboxSender
from gateway.store import outbox
from gateway.store.database import Database


class Retry(Params):
    id: RowId | None = Field(None, description="Without it, every message that is not yet sent.")


class OneMessage(Params):
    id: RowId


class OutboxOperations(Extension):
    def __init__(self, db: Database, sender: OutboxSender) -> None:
        self._db, self._sender = db, sender
        self.operations = [
            Operation(
                "outbox.list", "Undelivered messages", NoParams, self.listing, ("GET", "/outbox")
            ),
            Operation("outbox.retry", "Try again", Retry, self.retry, ("POST", "/outbox/retry")),
            Operation("outbox.drop", "Give up", OneMessage, self.drop, ("DELETE", "/outbox/{id}")),
        ]

    async def listing(self, _: NoParams) -> object:
        return [
            {
                "id": entry.id,
                "channel": entry.at.channel,
                "chat": entry.at.chat,
                "state": entry.state,
                "attempts": entry.attempts,
                "error": entry.error,
                "created_at": entry.created_at,
                "not_before": entry.not_before or None,
                "may_have_arrived": bool(entry.sent or entry.platform_id or entry.unsure_since),
                "text": shorten(entry.message.text, 4000),
            }
            for entry in await self._db.read(outbox.unsent, 500)
        ]

    async def retry(self, params: Retry) -> object:
        count = await self._db.write(outbox.retry, params.id)
        if params.id and not count:
            raise NotFound(f"There is no undelivered message {params.id}.")
        await self._sender.wake_all()
        return {"retried": count}

    async def drop(self, params: OneMessage) -> object:
        if not await self._sender.drop(params.id):
            raise NotFound(f"There is no undelivered message {params.id}: it may have been sent.")
        return {"dropped": 1}
