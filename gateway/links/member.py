"""A machine's end of the links through a broker. It dials out, so it may be behind NAT."""

import asyncio
import json
import logging
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from typing import Any

from nats.aio.msg import Msg

from gateway.base.backoff import backoff
from gateway.base.tasks import Tasks
from gateway.links import nats_stream
from gateway.links.broker import Broker
from gateway.links.keys import Holder
from gateway.links.stream import LinkError, Stream
from gateway.links.ticket import Ticket

log = logging.getLogger(__name__)


class Member:
    def __init__(
        self, ticket: Ticket, holder: Holder, serve: Callable[[Stream], Coroutine[Any, Any, None]]
    ) -> None:
        self._ticket, self._holder, self._serve = ticket, holder, serve
        self._subjects, self._tasks = ticket.subjects, Tasks()
        self._refusal = self._said = ""

    async def run(self) -> str:
        """Connect again and again, until the gateway refuses this machine. Return its reason."""
        ticket, pauses = self._ticket, backoff(0.1, 2)
        try:
            while not self._refusal:
                try:
                    await self._attend(await Broker.connect(ticket.url, ticket.seed, ticket.ca))
                    pauses = backoff(0.1, 2)
                except LinkError as error:
                    self._say(f"Waiting: {error}.")
                await asyncio.sleep(next(pauses))
        finally:
            await self._tasks.close()
        return self._refusal

    async def _attend(self, broker: Broker) -> None:
        """Until this connection is lost."""
        here = json.dumps(asdict(self._holder) | {"connection": broker.id}).encode()

        async def say_here(_: Msg | None = None) -> None:
            with suppress(LinkError):
                await broker.publish(self._subjects.up("here"), here)

        try:
            own = self._subjects.down(broker.id, ">")
            await broker.subscribe(own, partial(self._receive, broker))
            await broker.subscribe(self._subjects.down("call"), say_here)
            await say_here()
            await broker.flush()
            if not (broker.streams or broker.lost.is_set()):
                self._say(f"Waiting for the gateway, at the broker {broker.url}.")
            await broker.lost.wait()
            if not self._refusal:
                self._say(f"Waiting: {broker.loss}.")
        finally:
            await broker.close()

    async def _receive(self, broker: Broker, message: Msg) -> None:
        if stream := broker.streams.get(message.subject):
            return stream.receive(message.data)
        match message.subject.split(".")[4:]:
            case ["refused"]:
                self._refusal = message.data.decode(errors="replace")
                broker.lost.set()
            case [theirs, number] if nats_stream.is_first(message.data):
                sends = self._subjects.up(theirs, broker.id, number)
                stream = broker.stream(sends=sends, receives=message.subject)
                stream.receive(message.data)
                self._tasks.spawn(self._serve_and_say(broker, stream), "serving the gateway")
        return None

    async def _serve_and_say(self, broker: Broker, stream: Stream) -> None:
        self._say(f"Connected to the gateway, as {self._ticket.machine}.")
        await self._serve(stream)
        if not broker.lost.is_set() and all(each is stream for each in broker.streams.values()):
            self._say(f"Waiting for the gateway, at the broker {broker.url}.")

    def _say(self, state: str) -> None:
        if state != self._said:
            log.info("%s", state)
        self._said = state
