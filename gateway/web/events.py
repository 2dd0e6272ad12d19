"""The gateway's state as a stream, for screens that follow it."""

import asyncio
from contextlib import ExitStack
from typing import NotRequired, TypedDict

from aiohttp import web
from pydantic import Field

from gateway.base.events import EventBus
from gateway.base.redaction import Redactor
from gateway.builtin.operations.status_json import StatusJson
from gateway.channels.running import ChannelConnected
from gateway.contract.extension import Delivered, NotFound, Params, SessionChanged
from gateway.machines.machines import MachineChanged
from gateway.outbox.failures import DeliveryFailed
from gateway.plugins.extensions import Extensions
from gateway.sessions.events import Stepped
from gateway.web.responses import EVENT_STREAM, EventStream
from gateway.web.routes import API, Call, Route

_AT_MOST_EVERY = 0.25
_AT_LEAST_EVERY = 3.0  # Some things change with no event, such as a channel falling silent.
_NEWS = (SessionChanged, Delivered, DeliveryFailed, ChannelConnected, MachineChanged)


class Follow(Params):
    session: str | None = Field(None, description="Also send `session` events for this one.")


class _Snapshots(TypedDict):
    """The data of each event, by its name. All but the status are passed on unread."""

    status: StatusJson
    approvals: object
    session: NotRequired[object]


class Events:
    """Each event is a whole snapshot, so a slow or absent reader has nothing to catch up on."""

    def __init__(self, extensions: Extensions, bus: EventBus, redact: Redactor) -> None:
        self._perform, self._bus, self._redact = extensions.perform, bus, redact
        content = {EVENT_STREAM: {"schema": {"type": "string"}}}
        self.route = Route(
            name="events",
            description="The status and the open approvals, now and whenever they change",
            method="GET",
            path=f"{API}/events",
            params=Follow,
            handle=self._follow,
            responses={"200": {"description": "A stream with no end.", "content": content}},
        )

    async def _follow(self, call: Call, params: Follow) -> web.StreamResponse:
        stream, bus = EventStream(call.request, self._redact), self._bus
        sent: dict[str, object] = {}

        def stepped(event: Stepped) -> None:
            if event.session == params.session or not event.streamed:
                call.woken.set()

        with stream, ExitStack() as listening:
            listening.callback(bus.listen(Stepped, stepped))
            for kind in _NEWS:
                listening.callback(bus.listen(kind, lambda _: call.woken.set()))
            while True:
                snapshots = await self._snapshots(params.session)
                compared = {**snapshots, "status": {**snapshots["status"], "now": None}}
                for event, data in snapshots.items():
                    if event not in sent or sent[event] != compared[event]:
                        await stream.send(event, data)
                sent = compared
                await stream.keep_alive()
                await asyncio.sleep(_AT_MOST_EVERY)
                await call.pause(_AT_LEAST_EVERY)
        return stream.response

    async def _snapshots(self, session: str | None) -> _Snapshots:
        snapshots: _Snapshots = {
            "status": await self._perform("status", {}),
            "approvals": await self._perform("approvals.list", {}),
        }
        if session:
            try:
                snapshots["session"] = await self._perform("sessions.get", {"session": session})
            except NotFound:
                snapshots["session"] = None
        return snapshots
