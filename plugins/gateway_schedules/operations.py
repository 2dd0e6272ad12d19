"""The operator's view of every chat's schedules, for the command line and over HTTP."""

import re
import uuid
from typing import Any, TypedDict

from pydantic import Field

from gateway.api import Address, Gateway, Operation, Params, UserError, shorten
from gateway_schedules.scheduler import Request, Scheduler
from gateway_schedules.table import Schedule

_ADDRESS = re.compile(r"([\w-]{1,48}):([\w.-]{1,200})", re.ASCII)


class ScheduleJson(TypedDict):
    id: str
    channel: str
    chat: str
    prompt: str
    cron: str | None
    timezone: str
    heartbeat: bool
    owner: str | None
    next_at: float
    project: str | None


class DeletedJson(TypedDict):
    deleted: str


class ListParams(Params):
    to: str | None = Field(None, description="Only those of this CHANNEL:CHAT.")


class CreateParams(Request):
    to: str = Field(description="CHANNEL:CHAT")


class DeleteParams(Params):
    id: str = Field(max_length=100)


class Operations:
    def __init__(self, gateway: Gateway, scheduler: Scheduler) -> None:
        self._gateway, self._scheduler = gateway, scheduler

    def listed(self) -> list[Operation[Any]]:
        every, one = "/schedules", "/schedules/{id}"
        return [
            Operation("schedules.list", "List schedules", ListParams, self.listing, ("GET", every)),
            Operation(
                "schedules.create", "Add a schedule", CreateParams, self.create, ("POST", every)
            ),
            Operation(
                "schedules.delete", "Delete a schedule", DeleteParams, self.delete, ("DELETE", one)
            ),
        ]

    async def listing(self, params: ListParams) -> list[ScheduleJson]:
        chat = None if params.to is None else _address(params.to)
        return list(map(_json, await self._scheduler.listing(chat)))

    async def create(self, params: CreateParams) -> ScheduleJson:
        owner, key = self._gateway.caller(), uuid.uuid4().hex
        to, sessions = _address(params.to), self._gateway.session_manager
        current = next((s for s in await sessions.listing(to) if s.current), None)
        view = (await sessions.get(current.id)).view if current else None
        return _json(await self._scheduler.create(params, to, owner, key, made_in=view))

    async def delete(self, params: DeleteParams) -> DeletedJson:
        await self._scheduler.delete(params.id, None)
        return {"deleted": params.id}


def _address(text: str) -> Address:
    if not (found := _ADDRESS.fullmatch(text)):
        raise UserError(f"{shorten(text, 60)!r} is not CHANNEL:CHAT, such as telegram:1001.")
    return Address(found[1], found[2])


def _json(schedule: Schedule) -> ScheduleJson:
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
        "project": schedule.project,
    }
