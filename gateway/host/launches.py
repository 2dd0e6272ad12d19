"""Every launch that the host knows, and the operations on them."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from weakref import WeakValueDictionary

from gateway.host import paths
from gateway.host.children import Spawner
from gateway.host.errors import HostError, SpawnFailed, UnknownLaunch, survivors_error
from gateway.host.handover import SavedLaunch
from gateway.host.launch import Launch
from gateway.host.limits import Limits
from gateway.host.orphans import end_trees, find_orphans
from gateway.host.peer import Peer
from gateway.host.records import Record, load_records
from gateway.host.requests import Operation, Request, shutting_down
from gateway.host.results import Exit
from gateway.host.terminal import Terminals
from gateway.host.tree import ProcessScanner, new_marker
from gateway.host.wire import Frame

log = logging.getLogger(__name__)


class Launches:
    def __init__(
        self,
        state_dir: Path,
        limits: Limits,
        spawner: Spawner,
        terminals: Terminals,
        on_change: Callable[[], None],
    ) -> None:
        self._state_dir = state_dir
        self._scope = paths.fingerprint(state_dir)
        self._limits = limits
        self._spawner = spawner
        self._terminals = terminals
        self._on_change = on_change
        self._launches: dict[str, Launch] = {}
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._ending_orphans: asyncio.Task[list[int]] | None = None
        self._closing = False
        self.operations = {
            "spawn": Operation(self._spawn),
            "write": Operation(self._write),
            "read": Operation(self._read, outlives_client=False),
            "stop": Operation(self._stop),
            "forget": Operation(self._forget),
            "launches": Operation(self._list, controls=False),
        }

    @property
    def live(self) -> list[Launch]:
        return [launch for launch in self._launches.values() if launch.exit is None]

    @property
    def spool_errors(self) -> dict[str, str]:
        return {name: e for name, launch in self._launches.items() if (e := launch.spool_error)}

    @property
    def steady(self) -> bool:
        ending_orphans = self._ending_orphans and not self._ending_orphans.done()
        return not ending_orphans and all(launch.steady for launch in self._launches.values())

    def hand_over(self) -> list[SavedLaunch]:
        return [launch.hand_over() for launch in self._launches.values()]

    def take_over(self, saved_launches: list[SavedLaunch], peers: Mapping[int, Peer]) -> None:
        for saved in saved_launches:
            launch = Launch(saved.record, self._limits, self._on_change)
            launch.take_over(saved, self._spawner, self._terminals, peers)
            self._launches[saved.record.launch] = launch

    async def recover(self, scanner: ProcessScanner) -> None:
        """Take over from earlier hosts, and begin to end whatever they left running."""
        records = await asyncio.to_thread(load_records, self._state_dir)
        orphans = await find_orphans([self._scope], records, scanner)
        for record in records:
            try:
                launch = Launch(record, self._limits, self._on_change)
            except (OSError, ValueError) as error:
                log.warning("skipping the unreadable spool in %s: %s", record.directory, error)
                continue
            launch.inherit(orphans.pop(record.marker, None))
            self._launches[record.launch] = launch
        self._ending_orphans = asyncio.create_task(end_trees(orphans.values()))

    async def stop_transient(self) -> None:
        """Stop the launches that were not meant to run without a gateway."""
        await _stop_all([launch for launch in self._launches.values() if not launch.persistent])

    async def close(self) -> list[int]:
        self._closing = True
        survivors = await _stop_all(list(self._launches.values()))
        return survivors + (await self._ending_orphans if self._ending_orphans else [])

    async def _spawn(self, request: Request) -> Frame:
        name, command = request.text("launch"), request.command()
        async with self._lock(name):
            if name not in self._launches:
                record = await self._create_record(name)
                try:
                    if self._closing:
                        raise shutting_down()
                    launch = Launch(record, self._limits, self._on_change)
                    launch.persistent = bool(request.optional("persist", bool))
                    if request.optional("terminal", bool):
                        launch.attach_terminal(self._terminals, command)
                    else:
                        launch.attach(self._spawner.start(command, record.marker))
                except HostError:
                    await asyncio.to_thread(record.delete)
                    raise
                self._launches[name] = launch
                self._on_change()
            return Frame({"pid": self._launches[name].record.pid})

    async def _write(self, request: Request) -> Frame:
        if not request.body.endswith(b"\n"):
            raise HostError("input must end with a newline", "bad_request")
        launch = await self._require(request)
        if self._closing and launch.exit is None:
            raise shutting_down()
        launch.write(request.count("seq"), request.body)
        return Frame({})

    async def _read(self, request: Request) -> Frame:
        """Within a `window`, output is sent as it comes, in several replies."""
        launch, offset = await self._require(request), request.count("offset")
        trim, wait = min(request.count("trim", 0), offset), request.seconds("wait", 0)
        window_end = offset + request.count("window", 0)
        offset = request.progress.get("offset", offset)
        if wait:  # A look at the output changes nothing for the reader that is waiting.
            launch.batched = tuple(start.encode() for start in request.texts("batch"))
        while True:
            await launch.wait_for_output(offset, trim, request.time_left(wait))
            output = launch.read(offset, request.peer.room)
            offset, exit = output.end, output.exit
            header = {"end": offset, "exit": exit and asdict(exit), "written_at": output.written_at}
            reply = Frame(header, output.data)
            expects_more = wait and output.data and not exit and offset < window_end
            # A blocked child prints no more until the next request brings a newer `trim`.
            if not expects_more or launch.blocked or request.peer.congested:
                return reply
            request.reply(reply, more=True)
            request.progress = {"offset": offset}  # The next wait has a deadline of its own.

    async def _stop(self, request: Request) -> Frame:
        launch = await self._find(request.text("launch"))
        return Frame({"exit": launch and asdict(await launch.stop("stopped"))})

    async def _forget(self, request: Request) -> Frame:
        name = request.text("launch")
        if launch := await self._find(name):
            if survivors := (await launch.stop("stopped")).survivors:
                raise survivors_error(survivors)
            async with self._lock(name):
                if self._launches.get(name) is launch:
                    del self._launches[name]
                    await launch.delete()
        return Frame({})

    async def _list(self, request: Request) -> Frame:
        return Frame({"launches": [asdict(launch.info) for launch in self._launches.values()]})

    async def _create_record(self, name: str) -> Record:
        marker = new_marker(self._scope)
        try:
            return await asyncio.to_thread(Record.create, self._state_dir, name, marker)
        except OSError as error:
            raise SpawnFailed(f"cannot record launch {name!r}: {error}") from error

    async def _require(self, request: Request) -> Launch:
        name = request.text("launch")
        if launch := await self._find(name):
            return launch
        raise UnknownLaunch(f"the host has no launch {name!r}")

    async def _find(self, name: str) -> Launch | None:
        async with self._lock(name):
            return self._launches.get(name)

    def _lock(self, name: str) -> asyncio.Lock:
        """Requests for a launch queue here, in order, while its files are made or deleted."""
        return self._locks.setdefault(name, asyncio.Lock())


async def _stop_all(launches: list[Launch]) -> list[int]:
    """Try every launch, whatever becomes of the others. Return the pids that may remain."""
    stops = (launch.stop("shutdown") for launch in launches)
    survivors: list[int] = []
    outcomes = await asyncio.gather(*stops, return_exceptions=True)
    for launch, outcome in zip(launches, outcomes, strict=True):
        survivors += outcome.survivors if isinstance(outcome, Exit) else [launch.record.pid]
    return survivors
