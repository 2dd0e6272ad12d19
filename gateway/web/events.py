"""The gateway's state as a stream, for screens that follow it."""

import asyncio
from contextlib import ExitStack
from typing import Any

from aiohttp import web
from pydantic import Field

from gateway.app.control_socket import perform
from gateway.app.core import Core
from gateway.base.bus import DeliveryFailed, Stepped
from gateway.channels.running import Reachable
from gateway.contract.extension import Delivered, NotFound, Params, SessionChanged
from gateway.web.replies import EVENT_STREAM, EventStream
from gateway.web.routes import API, Call, Route

_AT_MOST_EVERY = 0.25
_AT_LEAST_EVERY = 3.0  # Some things change with no event, such as a channel falling silent.


class Follow(Params):
    session: str | None = Field(None, description="Also send `session` events for this one.")


class Events:
    """Each event is a whole picture, so a slow or absent reader has nothing to catch up on."""

    def __init__(self, core: Core) -> None:
        self._core = core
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
        stream, bus = EventStream(call.request, self._core.context.redact), self._core.context.bus
        told: dict[str, object] = {}

        def stepped(event: Stepped) -> None:
            if event.session == params.session or not event.streamed:
                call.woken.set()

        with stream, ExitStack() as listening:
            listening.callback(bus.listen(Stepped, stepped))
            for kind in (SessionChanged, Delivered, DeliveryFailed, Reachable):
                listening.callback(bus.listen(kind, lambda _: call.woken.set()))
            while True:
                for event, data in (await self._pictures(params.session)).items():
                    gist = data | {"now": None} if event == "status" else data
                    if event not in told or told[event] != gist:
                        told[event] = gist
                        await stream.send(event, data)
                await stream.keep_alive()
                await asyncio.sleep(_AT_MOST_EVERY)
                await call.pause(_AT_LEAST_EVERY)
        return stream.response

    async def _pictures(self, session: str | None) -> dict[str, Any]:
        pictures = {
            "status": await perform(self._core, "status", {}),
            "approvals": await perform(self._core, "approvals.list", {}),
        }
        if session:
            try:
                pictures["session"] = await perform(
                    self._core, "sessions.get", {"session": session}
                )
            except NotFound:
                pictures["session"] = None
        return pictures
