"""The operator's view of every chat's schedules, for the command line and over HTTP."""

import re
import uuid
from typing import Any

from pydantic import Field

from gateway.api import Address, Operation, Params, UserError, shorten
from gateway_schedules.scheduler import Request, Scheduler
from gateway_schedules.table import Schedule

Json = dict[str, Any]

_ADDRESS = re.compile(r"([\w-]{1,48}):([\w.-]{1,200})", re.ASCII)


class Listing(Params):
    to: str | None = Field(None, description="Only those of this CHANNEL:CHAT.")


class Creation(Request):
    to: str = Field(description="CHANNEL:CHAT")


class One(Params):
    id: str = Field(max_length=100)


class Operations:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler

    def listed(self) -> list[Operation[Any]]:
        every, one = "/schedules", "/schedules/{id}"
        return [
            Operation("schedules.list", "List schedules", Listing, self.listing, ("GET", every)),
            Operation("schedules.create", "Add a schedule", Creation, self.create, ("POST", every)),
            Operation("schedules.delete", "Delete a schedule", One, self.delete, ("DELETE", one)),
        ]

    async def listing(self, params: Listing) -> list[Json]:
        chat = None if params.to is None else _address(params.to)
        return list(map(_json, await self._scheduler.listing(chat)))

    async def create(self, params: Creation) -> Json:
        key = uuid.uuid4().hex
        return _json(await self._scheduler.create(params, _address(params.to), None, key))

    async def delete(self, params: One) -> Json:
        await self._scheduler.delete(params.id, None)
        return {"deleted": params.id}


def _address(text: str) -> Address:
    if not (found := _ADDRESS.fullmatch(text)):
        raise UserError(f"{shorten(text, 60)!r} is not CHANNEL:CHAT, such as telegram:1001.")
    return Address(found[1], found[2])


def _json(schedule: Schedule) -> Json:
    return {
        "id": schedule.id,
        "channel": schedule.to.channel,
        "chat": schedule.to.chat,
        "prompt": schedule.prompt,
        "cron": schedule.cron,
        "timezone": schedule.timezone,
        "heartbeat": schedule.heartbeat,
        "owner": schedule.owner.id if schedule.owner else None,
        "next_at": schedule.next_at,
    }
