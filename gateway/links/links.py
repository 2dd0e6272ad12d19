"""Opening a stream to a machine, by whichever link its settings name."""

import asyncio
import importlib
import re
from pathlib import Path
from typing import TYPE_CHECKING

from gateway.base.tasks import Tasks, describe
from gateway.config.machines import FleetSettings
from gateway.config.model import Config, LiveConfig
from gateway.links import ssh
from gateway.links.extra import require_nats
from gateway.links.keys import Keys
from gateway.links.stream import LinkError, Stream
from gateway.links.subjects import Subjects

if TYPE_CHECKING:
    from gateway.links.fleet import Fleet

_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----", re.ASCII)


def private_ca(config: Config) -> str:
    """The certificate that `ca` names, or nothing."""
    if not (config.fleet and config.fleet.ca):
        return ""
    file = Path(config.path.parent, config.fleet.ca)
    try:
        text = file.read_text(errors="replace")
    except OSError as error:
        raise LinkError(f"fleet.ca: {file} cannot be read: {error.strerror}") from None
    # The file may hold the authority's key too, which must not get into a ticket.
    if not (certificates := _CERTIFICATE.findall(text)):
        raise LinkError(f"fleet.ca: {file} holds no certificate in PEM form")
    return "\n".join([*certificates, ""])


class Links:
    """Whoever opens a stream closes it."""

    def __init__(self, config: LiveConfig) -> None:
        self._config, self._tasks = config, Tasks()
        self._fleet: Fleet | None = None
        self._fleet_settings: FleetSettings | None = None
        self._connecting: asyncio.Task[Fleet | LinkError] | None = None

    async def open(self, machine: str) -> Stream:
        """One attempt, of at most half a minute."""
        config = self._config.current
        if not (settings := config.machines.get(machine)):
            raise LinkError(f"the config has no [machines.{machine}]")
        try:
            if settings.ssh:
                return await ssh.open_stream(settings, config.environment(None))
            require_nats()
            if not (key := await asyncio.to_thread(Keys(config.state_dir).of, machine)):
                raise LinkError(
                    f"it has no key: run `gateway machines add {machine} --ticket FILE`"
                )
            return await (await self._connected()).open(Subjects(machine, key))
        except LinkError:
            raise
        except OSError as error:
            raise LinkError(describe(error)) from error

    async def close(self) -> None:
        await self._tasks.close()
        await self._disconnect()

    async def _connected(self) -> "Fleet":
        """Those who ask at the same time share one attempt."""
        fleet, settings = self._fleet, self._config.current.fleet
        if fleet and not fleet.broker.lost.is_set() and settings == self._fleet_settings:
            return fleet
        if not self._connecting or self._connecting.done():
            self._connecting = self._tasks.spawn(self._connect(), "connecting to the broker")
        await asyncio.wait([attempt := self._connecting])
        if attempt.cancelled():
            raise LinkError("the links have been closed")
        if isinstance(result := attempt.result(), LinkError):
            raise LinkError(str(result))
        return result

    async def _connect(self) -> "Fleet | LinkError":
        await self._disconnect()
        config = self._config.current
        if not config.fleet:
            return LinkError("the config has no [fleet]")
        try:
            await asyncio.to_thread(importlib.import_module, "gateway.links.fleet")  # It is slow.
            from gateway.links.fleet import Fleet

            ca = await asyncio.to_thread(private_ca, config)
            self._fleet = await Fleet.connect(config.fleet.url, ca, Keys(config.state_dir))
        except OSError as error:
            return LinkError(describe(error))
        self._fleet_settings = config.fleet
        return self._fleet

    async def _disconnect(self) -> None:
        if fleet := self._fleet:
            await fleet.close()
            self._fleet = None
