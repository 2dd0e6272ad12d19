"""What a sandbox's runtime prints: the addresses that it refuses, and why it failed."""

import asyncio
import logging
from contextlib import suppress

from gateway.base.events import EventBus
from gateway.config.model import Config, LiveConfig
from gateway.contract.settings import ADDRESS
from gateway.hosts.client import Client, UnknownLaunch
from gateway.sandboxes import command, notices, records
from gateway.sandboxes.records import Record

log = logging.getLogger(__name__)

_LONG_POLL = 600.0
_TRIM_EVERY = 1 << 20
_MAX_LINE = 4096
_MAX_LOGGED = 1000


def refused_in(config: Config, output: bytes) -> list[str]:
    """An agent can write to the runtime's output too, so each address is checked."""
    lines = output.decode(errors="replace").splitlines()
    found = (each.refused(line) for each in config.sandbox_runtimes.values() for line in lines)
    return [address for address in dict.fromkeys(found) if address and ADDRESS.fullmatch(address)]


def explain(config: Config, output: bytes) -> str:
    return command.runtime_of(config).explain(output.decode(errors="replace").splitlines())


class Refusals:
    """Tells of each address that one run of a sandbox refuses."""

    def __init__(self, record: Record, config: LiveConfig, bus: EventBus) -> None:
        self._plan, self._stored_offset = record.plan, record.offset
        self._config, self._bus = config, bus
        self._seen: set[str] = set()

    async def follow(self, host: Client, launch: str) -> None:
        """Returns when the sandbox has ended."""
        offset, unfinished = self._stored_offset, b""
        with suppress(UnknownLaunch):
            while True:
                output = await host.read(launch, offset, trim=self._stored_offset, wait=_LONG_POLL)
                lines, _, unfinished = (unfinished[-_MAX_LINE:] + output.data).rpartition(b"\n")
                for address in await asyncio.to_thread(refused_in, self._config.current, lines):
                    self._report(address)
                if output.exit:
                    return
                if (offset := output.end) - self._stored_offset > _TRIM_EVERY:
                    state_dir = self._config.current.own_state_dir
                    await asyncio.to_thread(records.save, state_dir, Record(self._plan, offset))
                    self._stored_offset = offset
                await asyncio.sleep(0.1)  # The runtime logs every connection.

    def _report(self, address: str) -> None:
        if address in self._seen or len(self._seen) >= _MAX_LOGGED:
            return
        log.info("the sandbox of %s refused %s", self._plan.agent, address)
        self._seen.add(address)
        if len(self._seen) <= notices.MAX_REFUSALS:
            self._bus.publish(notices.refusal(self._config.current, self._plan, address))
        elif len(self._seen) == notices.MAX_REFUSALS + 1:
            self._bus.publish(notices.too_many_refusals(self._plan))
