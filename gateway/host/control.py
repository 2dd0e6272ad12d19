"""Which gateway controls the host, and whether it is still there."""

import asyncio
import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import psutil

from gateway.base.backoff import backoff
from gateway.host import paths
from gateway.host.errors import displaced
from gateway.host.handover import SavedControl
from gateway.host.peer import Peer
from gateway.host.requests import Request
from gateway.host.tree import is_alive

_FIRST_PAUSE, _MAX_PAUSE = 0.05, 5.0

log = logging.getLogger(__name__)


class Control:
    """Each gateway takes the next generation, and keeps it from one connection to the next."""

    def __init__(
        self, state_dir: Path, on_change: Callable[[], None], *, sees_gateway: bool
    ) -> None:
        """In a sandbox, a gateway's pid would be some other process's."""
        self._sees_gateway = sees_gateway
        self.present = False
        """Whether the newest gateway is connected, or at least alive."""
        self.lease: float | None = None
        """If that gateway is on another machine, how many seconds its work goes on without it."""
        self._on_change = on_change
        self._path = paths.host_dir(state_dir) / "generation"
        self._generation = 0
        with suppress(FileNotFoundError, ValueError):
            self._generation = int(self._path.read_text())
        self._peer: Peer | None = None
        self._process: psutil.Process | None = None
        self._watch: asyncio.TimerHandle | None = None

    def register(self, request: Request) -> int | None:
        """Return the generation of the client that sent this `hello`, if it is a gateway."""
        pid = request.count("controller", 0)
        if not pid:
            return None
        lease = None if request.fields.get("lease") is None else request.seconds("lease")
        generation = request.count("generation", self._generation + 1)
        if generation > self._generation:
            self._advance(generation)
        if generation == self._generation and not request.peer.closed:
            self._set_controller(request.peer, pid, lease)
        return generation

    def check(self, request: Request) -> None:
        """Refuse a displaced gateway. A client with no generation acts for the operator."""
        if self.is_stale(request):
            raise displaced()

    def is_stale(self, request: Request) -> bool:
        return request.count("generation", self._generation) < self._generation

    def disconnected(self, peer: Peer) -> None:
        if peer is self._peer:
            self._peer = None
            self._watch_process(backoff(_FIRST_PAUSE, _MAX_PAUSE))

    def hand_over(self) -> SavedControl:
        peer = self._peer.descriptor if self._peer and not self._peer.closed else None
        pid = self._process.pid if self._process and self.present else None
        return SavedControl(self._generation, self.lease, peer, pid)

    def take_over(self, saved: SavedControl, peers: Mapping[int, Peer]) -> None:
        self._generation = saved.generation
        peer = None if saved.peer is None else peers[saved.peer]
        self._set_controller(peer, saved.pid, saved.lease)
        if peer is None:
            self._watch_process(backoff(_FIRST_PAUSE, _MAX_PAUSE))

    def _advance(self, generation: int) -> None:
        self._generation = generation
        try:
            paths.write_private(self._path, str(generation))
        except OSError as error:
            log.warning("cannot store the generation: %s", error)

    def _set_controller(self, peer: Peer | None, pid: int | None, lease: float | None) -> None:
        if self._watch:
            self._watch.cancel()
        self._peer, self._process, self.lease = peer, None, lease
        if pid and self._sees_gateway and lease is None:
            with suppress(psutil.Error):
                self._process = psutil.Process(pid)
        self.present = True
        self._on_change()

    def _watch_process(self, pauses: Iterator[float]) -> None:
        """A gateway that has disconnected counts as present for as long as its process lives."""
        if self._process and is_alive(self._process):
            loop = asyncio.get_running_loop()
            self._watch = loop.call_later(next(pauses), self._watch_process, pauses)
        else:
            self.present = False
            self._on_change()
