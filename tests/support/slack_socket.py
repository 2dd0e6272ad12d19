"""Slack's Socket Mode: connections, envelopes, acknowledgements and retries."""

from __future__ import annotations

import asyncio
import contextlib
import copy
import itertools
import json
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field

from aiohttp import WSMsgType, web

from .chat_model import Json
from .chat_server import hang_up

APP_ID = "A0000000001"
MAX_SOCKETS = 10


@dataclass
class Envelope:
    """An event, a press or a command, over all the attempts to deliver it."""

    type: str  # "events_api", "interactive" or "slash_commands"
    payload: Json
    on_ack: Callable[[Json], None] | None = field(default=None, repr=False)
    attempt: int = 0
    acknowledged: bool = False
    at: float = field(default_factory=time.monotonic)


@dataclass
class _Connection:
    request: web.Request
    frames: asyncio.Queue[Json] = field(default_factory=asyncio.Queue)
    asked_to_leave: bool = False


class SlackSocket:
    def __init__(self, changed: asyncio.Event) -> None:
        self.ack_timeout = 3.0  # For presses and commands, which are never retried.
        self.retry_intervals = [3.0, 60.0, 300.0]  # The wait before each retry of an event.
        self.sent: list[Envelope] = []
        self.lost: list[Envelope] = []  # Those that came while no socket was open.
        self.opened = 0  # How many sockets there have been.
        self._changed = changed
        self._connections: list[_Connection] = []
        self._tickets: set[str] = set()
        self._by_id: dict[str, Envelope] = {}
        self._turns = itertools.count()
        self._timers: list[asyncio.TimerHandle] = []

    @property
    def open_count(self) -> int:
        return len(self._connections)

    def new_ticket(self) -> str:
        self._tickets.add(ticket := uuid.uuid4().hex)
        return ticket

    def send(self, envelope: Envelope) -> None:
        envelope.payload = copy.deepcopy(envelope.payload)
        if self._connections:
            self.sent.append(envelope)
            self._attempt(envelope)
        else:
            self.lost.append(envelope)
        self._changed.set()

    def ask_to_leave(self, reason: str) -> None:
        for connection in self._connections:
            connection.asked_to_leave = True
            connection.frames.put_nowait({"type": "disconnect", "reason": reason})

    def cut(self) -> None:
        for connection in self._connections:
            hang_up(connection.request)
        self._connections.clear()
        self._changed.set()

    def stop_retrying(self) -> None:
        for timer in self._timers:
            timer.cancel()

    async def handle(self, request: web.Request) -> web.StreamResponse:
        ticket = request.query.get("ticket", "")
        if ticket not in self._tickets or self.open_count >= MAX_SOCKETS:
            return web.Response(status=401)
        self._tickets.remove(ticket)
        socket = web.WebSocketResponse()  # It answers pings by itself.
        await socket.prepare(request)
        connection = _Connection(request)
        self._connections.append(connection)
        self.opened += 1
        hello = {"num_connections": self.open_count, "connection_info": {"app_id": APP_ID}}
        connection.frames.put_nowait({"type": "hello", **hello})
        writer = asyncio.create_task(_write(socket, connection.frames))
        self._changed.set()
        try:
            async for frame in socket:
                if frame.type == WSMsgType.TEXT:
                    self._receive(json.loads(frame.data))
        finally:
            writer.cancel()
            self._connections = [c for c in self._connections if c is not connection]
            self._changed.set()
        return socket

    def _attempt(self, envelope: Envelope) -> None:
        is_event = envelope.type == "events_api"
        frame = {
            "envelope_id": str(uuid.uuid4()),
            "type": envelope.type,
            "payload": envelope.payload,
            "accepts_response_payload": envelope.type == "slash_commands",
        }
        if is_event:
            reason = "timeout" if envelope.attempt else ""
            frame |= {"retry_attempt": envelope.attempt, "retry_reason": reason}
        self._by_id[frame["envelope_id"]] = envelope
        staying = [c for c in self._connections if not c.asked_to_leave]
        if candidates := staying or self._connections:
            candidates[next(self._turns) % len(candidates)].frames.put_nowait(frame)
        if is_event and envelope.attempt < len(self.retry_intervals):
            wait = self.retry_intervals[envelope.attempt]
            self._timers.append(asyncio.get_running_loop().call_later(wait, self._retry, envelope))

    def _retry(self, envelope: Envelope) -> None:
        if not envelope.acknowledged:
            envelope.attempt += 1
            self._attempt(envelope)
            self._changed.set()

    def _receive(self, frame: Json) -> None:
        envelope = self._by_id.get(frame.get("envelope_id", ""))
        if not envelope or envelope.acknowledged:
            return
        if envelope.type != "events_api" and time.monotonic() - envelope.at > self.ack_timeout:
            return
        envelope.acknowledged = True
        if envelope.on_ack:
            envelope.on_ack(frame.get("payload") or {})
        self._changed.set()


async def _write(socket: web.WebSocketResponse, frames: asyncio.Queue[Json]) -> None:
    with contextlib.suppress(ConnectionError):
        while True:
            await socket.send_json(await frames.get())
