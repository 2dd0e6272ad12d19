"""The gateway's state as a stream, for screens that follow it."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from aiohttp import web
from pydantic import Field

from gateway.base.events import EventBus
from gateway.base.redaction import Redactor
from gateway.channels.running import ChannelConnected
from gateway.contract.extension import Delivered, NotFound, Params, SessionChanged
from gateway.machines.machines import MachineChanged
from gateway.outbox.failures import DeliveryFailed
from gateway.plugins.extensions import Extensions
from gateway.sessions.events import Stepped
from gateway.web import markup
from gateway.web.responses import EVENT_STREAM, EventStream
from gateway.web.routes import API, Call, Route

_AT_MOST_EVERY = 0.25
#: Some things change with no event, such as a channel falling silent. A reader also gets a sign
#: of life this often, and so soon knows a gateway that is frozen from one that has no news.
_AT_LEAST_EVERY = 2.0
_SHARE_OF_TIME = 0.2  # Of the gateway's, however long a draft has grown.
_NEWS = (SessionChanged, Delivered, DeliveryFailed, ChannelConnected, MachineChanged)


class Follow(Params):
    session: str | None = Field(None, description="Also send `session` events for this one.")
    markup: bool = Field(False, description="Add each approval's and draft's parsed Markdown.")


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
        status_due_at = 0.0  # The status is the largest, and streamed words do not change it.

        def news(_: object) -> None:
            nonlocal status_due_at
            status_due_at = 0.0
            call.woken.set()

        def stepped(event: Stepped) -> None:
            if not event.streamed:
                news(event)
            elif event.session == params.session:
                call.woken.set()

        async def send_if_changed(event: str, data: Any) -> None:
            compared = data | {"now": None} if event == "status" else data
            if event not in sent or sent[event] != compared:
                sent[event] = compared
                if params.markup:
                    data = await asyncio.to_thread(self._with_markup, event, data)
                await stream.send(event, data)

        with stream, ExitStack() as listening:
            listening.callback(bus.listen(Stepped, stepped))
            for kind in _NEWS:
                listening.callback(bus.listen(kind, news))
            while True:
                if status_due_at <= (began := time.monotonic()):
                    status_due_at = began + _AT_LEAST_EVERY
                    await send_if_changed("status", await self._perform("status", {}))
                await send_if_changed("approvals", await self._perform("approvals.list", {}))
                if params.session:
                    await send_if_changed("session", await self._session(params.session))
                await stream.keep_alive(_AT_LEAST_EVERY)
                pause = (time.monotonic() - began) / _SHARE_OF_TIME
                await asyncio.sleep(min(max(pause, _AT_MOST_EVERY), _AT_LEAST_EVERY))
                await call.pause(max(status_due_at - time.monotonic(), 0))
        return stream.response

    async def _session(self, session: str) -> object:
        try:
            return await self._perform("sessions.get", {"session": session})
        except NotFound:
            return None

    def _with_markup(self, event: str, data: Any) -> object:
        def parsed(fields: Mapping[str, Any], name: str) -> object:
            return {**fields, "markup": markup.tree(self._redact(fields[name]))}

        if event == "approvals":
            return [parsed(ask, "detail") for ask in data]
        return parsed(data, "draft") if event == "session" and data else data
