"""A machine's relay as a launch of its host: starting it, and the lines to and from it."""

import logging
import time
import uuid
from collections.abc import AsyncGenerator
from dataclasses import dataclass, replace
from typing import Self

from pydantic import ValidationError

from gateway.base import serial
from gateway.base.tasks import ExpectedError
from gateway.hosts.client import Client, HostError
from gateway.machines.machine import Machine
from gateway.sandboxes.hosts import RELAY_PREFIX
from gateway.sessions.lines import LineSplitter
from gateway.store import values
from gateway.store.database import Database
from gateway.tools.calls import FROM_RELAY, MAX_LINE, Answer, Call, Hello, Report

log = logging.getLogger(__name__)

_OWNER = "tool relays"
_POLL = 5.0
_TRIM_EVERY = 2**20
_HELLO_TIMEOUT = 30.0
_LINES_PER_READING = 2**32


class RelayFailed(ExpectedError):
    """This launch is of no more use."""


@serial.stored("launch version offset reading")
@dataclass(frozen=True)
class _Record:
    launch: str
    version: str  #: Of the gateway that was installed on the machine at its start.
    offset: int = 0  #: The host keeps the output from here on.
    reading: int = 0  #: See `Hello`.


class RelayLaunch:
    """It does not persist, so without a gateway it lasts exactly as long as its agents do."""

    def __init__(self, machine: Machine, db: Database, record: _Record) -> None:
        self._machine, self._db, self._record = machine, db, record
        self._host: Client = machine.hosts.own
        self._seq = 0

    @classmethod
    async def find(cls, machine: Machine, db: Database) -> Self | None:
        """The one that runs. Any that has ended, or that the store does not know, is cleared."""
        text = await db.read(values.get, _OWNER, machine.info.name)
        record, found = serial.load(_Record, text) if text else None, None
        for launch in await machine.hosts.own.launches():
            if record and launch.alive and launch.id == record.launch:
                found = cls(machine, db, record)
            elif launch.id.startswith(RELAY_PREFIX):
                await machine.hosts.own.forget(launch.id)
        return found

    @classmethod
    async def start(cls, machine: Machine, db: Database) -> Self:
        info, env = machine.info, machine.config.current.environment(None)
        relay = cls(machine, db, _Record(RELAY_PREFIX + uuid.uuid4().hex, info.version))
        argv = [info.python, "-P", "-m", "gateway.tools.relay", str(info.tools_port)]
        await relay._host.spawn(relay._record.launch, argv, cwd="/", env=env)
        return relay

    @property
    def is_outdated(self) -> bool:
        return self._record.version != self._machine.info.version

    async def end(self) -> None:
        await self._host.forget(self._record.launch)

    async def write(self, line: Answer | Hello) -> None:
        self._seq += 1
        await self._host.write(self._record.launch, self._seq, line.encode())

    async def read(self) -> AsyncGenerator[list[Call | Report]]:
        """A `Report` and every open call, and then what is new, or nothing every few seconds.

        Earlier output is passed over: its calls have been answered, or given up, or come again.
        """
        await self._save(replace(self._record, reading=self._record.reading + 1))
        reading, lines = self._record.reading, LineSplitter(self._record.offset, MAX_LINE)
        self._seq = reading * _LINES_PER_READING  # Above any of an earlier gateway.
        await self.write(Hello(reading=reading))
        heard, deadline = False, time.monotonic() + _HELLO_TIMEOUT
        while True:
            data, batch = await self._output(lines.received), []
            for line in filter(None, map(_parse, lines.feed(data))):
                if heard := heard or (line.kind == "report" and line.reading == reading):
                    batch.append(line)
            if heard:
                yield batch
            elif not data and time.monotonic() > deadline:
                raise RelayFailed("it does not answer")
            if lines.offset - self._record.offset >= _TRIM_EVERY:
                await self._save(replace(self._record, offset=lines.offset))

    async def _output(self, offset: int) -> bytes:
        record = self._record
        try:
            output = await self._host.read(record.launch, offset, trim=record.offset, wait=_POLL)
        except HostError as error:
            if error.code in ("bad_offset", "spool_damaged"):
                raise RelayFailed(str(error)) from error
            raise
        if output.exit:
            raise RelayFailed(output.exit.stderr.strip().rpartition("\n")[2] or "it has ended")
        return output.data

    async def _save(self, record: _Record) -> None:
        await self._db.write(values.put, _OWNER, self._machine.info.name, serial.dump(record))
        self._record = record


def _parse(line: bytes) -> Call | Report | None:
    try:
        return FROM_RELAY.validate_json(line)
    except ValidationError as error:
        log.warning("skipping a line from a relay: %s", serial.explain(error))
        return None
