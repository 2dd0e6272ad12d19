"""Every service that the host knows: finding, creating and forgetting them."""

import asyncio
import logging
import secrets
import shutil
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from gateway.host.errors import HostError, SpawnFailed
from gateway.host.handover import SavedService
from gateway.host.notifier import Notifier
from gateway.host.paths import private_dir
from gateway.host.peer import Peer
from gateway.host.services.record import Completion, Owner, Record, load_services, service_dir
from gateway.host.services.run import RunFactory
from gateway.host.services.service import SHUT_DOWN, Service, Stop
from gateway.host.services.spec import Spec

SHORT_GRACE = 2.0
_MAX_LIVE = 200
_ENDED_LISTED = 10
_ENDED_KEPT = 200
_NO_GATEWAY = "stopped, because no gateway was running"

log = logging.getLogger(__name__)


class ServiceManager:
    def __init__(self, state_dir: Path, runs: RunFactory, on_change: Callable[[], None]) -> None:
        self.closing = False
        self.changed = Notifier()
        self._state_dir, self._runs, self._on_change = state_dir, runs, on_change
        self._services: dict[tuple[str, str], Service] = {}

    @property
    def live(self) -> list[Spec]:
        return [s.record.spec for s in self._services.values() if not s.record.ended]

    @property
    def steady(self) -> bool:
        return all(service.steady for service in self._services.values())

    def hand_over(self) -> list[SavedService]:
        return [service.hand_over() for service in self._services.values()]

    def take_over(self, saved_services: list[SavedService], peers: Mapping[int, Peer]) -> None:
        for saved in saved_services:
            service = Service(saved.directory, saved.record, self._runs, self._note_change)
            service.take_over(saved, peers)
            self._services[saved.record.workspace, saved.record.spec.name] = service

    async def recover(self) -> None:
        for directory, record in (await asyncio.to_thread(load_services, self._state_dir)).items():
            try:
                service = Service(directory, record, self._runs, self._note_change)
                service.recover()
            except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
                log.warning("skipping the unreadable service in %s: %r", directory, error)
            else:
                self._services[record.workspace, record.spec.name] = service

    def get(self, workspace: str, name: str) -> Service | None:
        return self._services.get((workspace, name))

    def find(self, workspace: str | None, name: str) -> Service:
        """With no workspace, the name must tell the service from all others, or all live ones."""
        named = [s for s in self._within(workspace) if s.record.spec.name == name]
        named = [s for s in named if not s.record.ended] or named
        if len(named) > 1:
            places = " and ".join(sorted(s.record.workspace for s in named))
            raise HostError(f"{name} names a service in {places}: give the workspace", "ambiguous")
        if not named:
            known = ", ".join(sorted({s.record.spec.name for s in self._within(workspace)}))
            message = f"there is no service {name[:60]!r}; there are: {known or 'none'}"
            raise HostError(message, "unknown_service")
        return named[0]

    def listed(self, workspace: str | None) -> list[Service]:
        live = [s for s in self._within(workspace) if not s.record.ended]
        live.sort(key=lambda service: service.record.created_at)
        return live + self._ended(workspace)[:_ENDED_LISTED]

    def create(self, workspace: str, spec: Spec, owner: Owner | None) -> Service:
        """Make a service that is ready to launch, in place of any ended one of that name."""
        earlier = self.get(workspace, spec.name)
        if earlier and not earlier.record.ended:
            message = f"{spec.name} is already {earlier.record.state}: stop or restart it"
            raise HostError(message, "name_taken")
        if earlier and earlier.record.completions:
            message = f"the end of {spec.name} has yet to be reported: try again, or restart it"
            raise HostError(message, "name_taken")
        if len(self.live) >= _MAX_LIVE:
            raise HostError(f"{_MAX_LIVE} services are already running", "busy")
        record = Record(workspace, spec, secrets.token_hex(6), time.time(), owner)
        try:
            directory = private_dir(service_dir(self._state_dir, workspace, spec.name))
            record.save(directory)
        except OSError as error:
            raise SpawnFailed(f"cannot record service {spec.name}: {error}") from error
        service = earlier or Service(directory, record, self._runs, self._note_change)
        service.record = record
        self._services[workspace, spec.name] = service
        return service

    async def prune(self) -> None:
        """Forget the services that ended longest ago."""
        for service in self._ended(None)[_ENDED_KEPT:]:
            record = service.record
            if record.ended and not record.completions:
                self._services.pop((record.workspace, record.spec.name), None)
                await asyncio.to_thread(shutil.rmtree, service.directory, ignore_errors=True)

    def completions(self) -> list[Completion]:
        pending = (c for service in self._services.values() for c in service.record.completions)
        return sorted(pending, key=lambda completion: completion.service.exited_at or 0)

    def acknowledge(self, completion: str) -> None:
        for service in self._services.values():
            rest = [c for c in service.record.completions if c.id != completion]
            if rest != service.record.completions:
                service.record.completions = rest
                service.save()

    async def stop_transient(self) -> None:
        """Stop the services that were not meant to run without a gateway."""
        request = Stop(_NO_GATEWAY, SHORT_GRACE, asked_for=False)
        transient = [s for s in self._services.values() if not s.record.spec.persistent]
        await asyncio.gather(*(s.stop(request) for s in transient), return_exceptions=True)

    async def close(self, *, idle: bool) -> list[int]:
        """Stop all but detached services, and return the pids that may remain."""
        self.closing = True
        self.changed.notify_all()
        request = Stop(_NO_GATEWAY if idle else SHUT_DOWN, SHORT_GRACE, asked_for=False)
        services = list(self._services.values())
        endings = (s.release() if s.record.spec.detached else s.stop(request) for s in services)
        outcomes = await asyncio.gather(*endings, return_exceptions=True)
        await self._runs.search_workers.close()
        survivors = []
        for service, outcome in zip(services, outcomes, strict=True):
            survivors += outcome if isinstance(outcome, list) else [service.record.pid or 0]
        return survivors

    def _within(self, workspace: str | None) -> list[Service]:
        return [s for s in self._services.values() if workspace in (None, s.record.workspace)]

    def _ended(self, workspace: str | None) -> list[Service]:
        ended = (s for s in self._within(workspace) if s.record.ended)
        return sorted(ended, key=lambda service: service.record.exited_at or 0, reverse=True)

    def _note_change(self) -> None:
        self.changed.notify_all()
        self._on_change()
