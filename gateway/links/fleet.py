"""The gateway's end of the links through a broker."""

import asyncio
import itertools
import json
import logging
from contextlib import suppress
from typing import Self

from nats.aio.msg import Msg

from gateway.base.printable import printable
from gateway.base.tasks import Tasks
from gateway.config.names import NAME
from gateway.links.broker import Broker
from gateway.links.keys import Holder, Keys
from gateway.links.stream import LinkError, Stream
from gateway.links.subjects import EVERY_MACHINE, Subjects

log = logging.getLogger(__name__)

_CALL_TIMEOUT = 5.0
_CHECK_KEYS_EVERY = 0.5
_REVOKED = "this ticket has been revoked or replaced"


class Fleet:
    """It lasts as long as one connection to the broker."""

    def __init__(self, broker: Broker, keys: Keys) -> None:
        self.broker, self._keys = broker, keys
        self._tasks, self._numbers = Tasks(), itertools.count(1)
        #: Each is given the id of the machine's connection, or None if nobody listens.
        self._calls: dict[asyncio.Future[str | None], Subjects] = {}
        self._second_holders: dict[Subjects, str] = {}  #: What to say of the last one refused.
        self._in_use: dict[Subjects, str] = {}  #: With the id of the machine's connection.

    @classmethod
    async def connect(cls, url: str, ca: str, keys: Keys) -> Self:
        broker = await Broker.connect(url, await asyncio.to_thread(keys.gateway_seed), ca)
        fleet = cls(broker, keys)
        await broker.subscribe(EVERY_MACHINE.up("here"), fleet._check_holder)
        await broker.subscribe(EVERY_MACHINE.up(broker.id, ">"), fleet._receive)
        fleet._tasks.spawn(fleet._watch_keys(), "watching the fleet's keys")
        return fleet

    async def open(self, subjects: Subjects) -> Stream:
        ours, theirs = self.broker.id, await self._call(subjects)
        number = str(next(self._numbers))
        self._in_use[subjects] = theirs
        return self.broker.stream(
            sends=subjects.down(theirs, ours, number), receives=subjects.up(ours, theirs, number)
        )

    async def close(self) -> None:
        await self._tasks.close()
        await self.broker.close()

    async def _call(self, subjects: Subjects) -> str:
        answer: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()
        self._calls[answer] = subjects
        try:
            unheard = subjects.up(self.broker.id, "unheard")
            await self.broker.publish(subjects.down("call"), if_unheard=unheard)
            await asyncio.wait([answer], timeout=_CALL_TIMEOUT)
        finally:
            del self._calls[answer]
        if answer.done() and (connection := answer.result()):
            return connection
        if self.broker.lost.is_set():
            raise self.broker.loss
        why = "`gateway join` is not connected there" if answer.done() else "it does not answer"
        raise LinkError("; ".join(filter(None, [why, self._second_holders.get(subjects)])))

    def _answer(self, subjects: Subjects, connection: str | None) -> None:
        for answer, called in self._calls.items():
            if called == subjects and not answer.done():
                answer.set_result(connection)

    async def _receive(self, message: Msg) -> None:
        if stream := self.broker.streams.get(message.subject):
            stream.receive(message.data)
        elif message.subject.endswith(".unheard"):
            self._answer(Subjects.of(message.subject), None)

    async def _check_holder(self, message: Msg) -> None:
        match json.loads(message.data):
            case {"id": str(id), "hostname": str(hostname), "connection": str(connection)} if all(
                map(NAME.fullmatch, (id, connection, Subjects.of(message.subject).machine))
            ):
                claimant = Holder(id, printable(hostname[:64]))
                await self._admit(Subjects.of(message.subject), claimant, connection)

    async def _admit(self, subjects: Subjects, claimant: Holder, connection: str) -> None:
        if await asyncio.to_thread(self._keys.of, subjects.machine) != subjects.key:
            return await self._refuse(subjects, connection, _REVOKED)
        holder = await asyncio.to_thread(self._keys.holder, subjects.key, claimant)
        if holder.id == claimant.id:
            self._second_holders.pop(subjects, None)
            return self._answer(subjects, connection)
        why = (
            f"the ticket of {subjects.machine} belongs to the computer that used it first "
            f"({holder.hostname}), so another ({claimant.hostname}) is refused. "
            "Each needs its own, from `gateway machines add`"
        )
        if self._second_holders.get(subjects) != why:
            log.warning("%s", why)
        self._second_holders[subjects] = why
        return await self._refuse(subjects, connection, why)

    async def _refuse(self, subjects: Subjects, connection: str, why: str) -> None:
        with suppress(LinkError):
            await self.broker.publish(subjects.down(connection, "refused"), why.encode())

    async def _watch_keys(self) -> None:
        """Another process may revoke a key, and the broker honours it until it is reloaded."""
        while not self.broker.lost.is_set():
            await asyncio.sleep(_CHECK_KEYS_EVERY)
            for revoked in await asyncio.to_thread(self._revoked, list(self._in_use)):
                for subject, stream in self.broker.streams.items():
                    if Subjects.of(subject) == revoked:
                        stream.end()
                await self._refuse(revoked, self._in_use.pop(revoked), _REVOKED)

    def _revoked(self, in_use: list[Subjects]) -> list[Subjects]:
        found = []
        for subjects in in_use:
            with suppress(OSError):  # Such as a lack of descriptors, which revokes nothing.
                if self._keys.of(subjects.machine) != subjects.key:
                    found.append(subjects)
        return found
