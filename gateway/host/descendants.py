"""Remembering the processes of each tree, since a teardown may have no other way to know them.

A process can clear its marker, and macOS shows nobody the environment of a system program.
"""

import asyncio
import json
import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Set
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from gateway.host import paths
from gateway.host.tree import Seen, Snapshot, find_process

_FILE = "descendants.json"
_INTERVAL = 1.0

log = logging.getLogger(__name__)


def load_seen(state_dir: Path) -> Seen:
    """Return the processes that an earlier host saw, as far as they still exist. Blocks."""
    path = paths.host_dir(state_dir) / _FILE
    try:
        return seen_from_json(json.loads(path.read_bytes()))
    except FileNotFoundError:
        pass
    except (OSError, ValueError, TypeError, AttributeError) as error:
        log.warning("skipping the unreadable %s: %r", path, error)
    return {}


def seen_from_json(stored: Mapping[str, Any]) -> Seen:
    seen: Seen = {}
    for marker, members in stored.items():
        for pid, born in members:
            if process := find_process(pid, born):
                seen.setdefault(marker, set()).add(process)
    return seen


def seen_to_json(seen: Seen) -> dict[str, Any]:
    return {marker: list(_identities(members)) for marker, members in seen.items()}


class DescendantWatcher:
    """Keeps `seen` up to date, and stores it. Of the machine's processes it reads only new ones."""

    def __init__(self, state_dir: Path, seen: Seen) -> None:
        self._path = paths.host_dir(state_dir) / _FILE
        self._seen = seen
        self._stored: Seen = {}
        self._pids: Set[int] = frozenset()

    async def run(self) -> None:
        failing = False
        while True:
            await asyncio.sleep(_INTERVAL)
            try:
                await self._look()
                await self._store()
            except Exception as error:  # Whatever the cause, the host goes on serving.
                if not failing:
                    log.warning("cannot keep track of descendants: %r", error)
                failing = True
            else:
                failing = False

    async def _look(self) -> None:
        if not self._seen:
            return
        earlier = set(self._seen)  # A tree that starts meanwhile is missing from the listing.
        self._pids, snapshot = await asyncio.to_thread(_newcomers, self._pids)
        for marker, members in list(self._seen.items()):
            if marker in earlier:
                members -= {member for member in members if member.pid not in self._pids}
            ancestors = (members & snapshot.processes) | snapshot.by_marker[marker]
            members |= snapshot.descendants(ancestors)
            if not members:
                del self._seen[marker]

    async def _store(self) -> None:
        if self._seen != self._stored:
            seen = {marker: set(members) for marker, members in self._seen.items()}
            await asyncio.to_thread(_write, self._path, seen)
            self._stored = seen


def _newcomers(known: Set[int]) -> tuple[Set[int], Snapshot]:
    """Return every pid, and a snapshot of the new processes, their parents and their leaders."""
    pids = set(psutil.pids())
    wanted = pids - known
    for pid in pids - known:
        with suppress(psutil.Error, OSError):
            wanted |= {psutil.Process(pid).ppid(), os.getsid(pid)}
    return pids, Snapshot(wanted)


def _write(path: Path, seen: Seen) -> None:
    paths.write_private(path, json.dumps(seen_to_json(seen)))


def _identities(members: Iterable[psutil.Process]) -> Iterator[tuple[int, float]]:
    for member in members:
        with suppress(psutil.Error):
            born = member.create_time()  # On macOS, that of whatever has the pid by now.
            if member.is_running():
                yield member.pid, born
