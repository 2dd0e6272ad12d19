"""Finding and ending all the processes that descend from one child."""

import asyncio
import ctypes
import io
import logging
import os
import secrets
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

import psutil

from gateway.base.backoff import backoff

MARKER = "GATEWAY_TREE"
"""The environment variable by which a tree is recognised. Its value is unique to a launch."""

LEFT = "-"
"""How the marker begins in a process that belongs to no tree, whoever its parent is."""

KILL_GRACE = 1.0
_LISTINGS = 3
_READINGS = 3
_EXEC_TIMEOUT = 1.0
_PF_KTHREAD = 0x00200000

Seen = dict[str, set[psutil.Process]]
"""By marker, the processes that were once found in each tree."""

log = logging.getLogger(__name__)


def new_marker(scope: str) -> str:
    return f"{scope}.{secrets.token_hex(12)}"


def detached_scope(scope: str) -> str:
    """How a detached service's marker begins, so that a sweep of `scope` spares it."""
    return f"detached.{scope}"


def leave_tree() -> None:
    """If an agent started this process, have that agent's teardown spare it and its children."""
    if os.environ.get(MARKER, LEFT)[:1] in (LEFT, ""):
        return
    # Other processes see the environment block that this one started with, and `os.environ`
    # never writes to that. `getenv` points into it.
    getenv = ctypes.CDLL(None).getenv
    getenv.restype = ctypes.c_void_p
    ctypes.memset(getenv(MARKER.encode()), ord(LEFT), 1)
    os.environ[MARKER] = LEFT
    with suppress(PermissionError):  # A group leader is already outside the agent's group.
        os.setsid()


class Snapshot:
    """The live programs of the machine or among `pids`, less the one that is looking. Slow."""

    def __init__(self, pids: set[int] | None = None) -> None:
        self.processes: set[psutil.Process] = set()
        self.by_marker: dict[str, set[psutil.Process]] = defaultdict(set)
        self.by_session: dict[int, set[psutil.Process]] = defaultdict(set)
        self.by_parent: dict[int, set[psutil.Process]] = defaultdict(set)
        listed = {0, os.getpid()}
        # A process can fork and exit between being listed and being read, so list again.
        for _ in range(_LISTINGS):
            for pid in set(psutil.pids() if pids is None else pids) - listed:
                listed.add(pid)
                with suppress(psutil.Error, OSError):
                    if not _is_kernel_thread(pid):
                        self._add(psutil.Process(pid))
        left = self.by_marker.pop(LEFT, set())
        self._left_trees = self._with_descendants(
            left, excluded=set().union(*self.by_marker.values())
        )

    def descendants(self, ancestors: Iterable[psutil.Process]) -> set[psutil.Process]:
        """Return these processes, their descendants and the sessions that any of them lead."""
        return self._with_descendants(ancestors, excluded=self._left_trees)

    def _with_descendants(
        self, ancestors: Iterable[psutil.Process], excluded: set[psutil.Process]
    ) -> set[psutil.Process]:
        found: set[psutil.Process] = set()
        frontier = set(ancestors)
        while frontier := frontier - found - excluded:
            found |= frontier
            frontier = {
                relative
                for process in frontier
                for relative in self.by_parent[process.pid] | self.by_session[process.pid]
            }
        return found

    def _add(self, process: psutil.Process) -> None:
        with process.oneshot():
            if _is_zombie(process):
                return
            self.by_parent[process.ppid()].add(process)
        self.processes.add(process)
        self.by_session[os.getsid(process.pid)].add(process)
        if marker := _environment(process).get(MARKER):
            self.by_marker[LEFT if marker.startswith(LEFT) else marker].add(process)


class ProcessScanner:
    """Takes snapshots off the event loop. Trees that are ending together share each one."""

    def __init__(self, seen: Seen) -> None:
        self.seen = seen
        self._lock = asyncio.Lock()
        self._next: asyncio.Task[Snapshot | None] | None = None

    async def snapshot(self) -> Snapshot | None:
        """Return a snapshot begun after this call, or None if processes cannot be listed."""
        if self._next is None:
            self._next = asyncio.create_task(self._scan())
        return await asyncio.shield(self._next)

    async def _scan(self) -> Snapshot | None:
        async with self._lock:
            self._next = None
            try:
                return await asyncio.to_thread(Snapshot)
            except Exception:  # Whatever the cause, a teardown goes on with what it knows.
                log.exception("cannot list processes")
                return None


class Tree:
    """A root and its session, what has its marker or was seen in it, and their descendants.

    Members are held as `psutil.Process`, whose identity is pid plus start time. `root` is None
    if that process is known to be gone.
    """

    def __init__(self, scanner: ProcessScanner, marker: str, root: psutil.Process | None) -> None:
        self._scanner = scanner
        self._marker = marker
        self._root = root
        self._members = {root} if root else set()
        if root:
            scanner.seen.setdefault(marker, set()).add(root)

    async def end(self, grace: float) -> tuple[int, ...]:
        """Send TERM, and KILL after `grace` seconds. Return the pids that survive both."""
        clock = asyncio.get_running_loop().time
        await self._refresh()
        if self._members and self._root not in self._members:
            log.info("ending processes that outlived their root: %s", self._pids())
        for signum, timeout in ((signal.SIGTERM, grace), (signal.SIGKILL, KILL_GRACE)):
            deadline = clock() + timeout
            while self._members:
                self._signal(signum)
                await wait_for_exit(self._members, deadline - clock())
                await self._refresh()
                if clock() >= deadline:
                    break
        return self._pids()

    async def signal(self, signum: int) -> None:
        await self._refresh()
        self._signal(signum)

    def _pids(self) -> tuple[int, ...]:
        return tuple(sorted(member.pid for member in self._members))

    async def _refresh(self) -> None:
        snapshot = await self._scanner.snapshot()
        members = set(filter(is_alive, self._members))
        if snapshot is not None:
            ancestors = members | snapshot.by_marker[self._marker] | self._root_session(snapshot)
            ancestors |= self._scanner.seen.get(self._marker, set()) & snapshot.processes
            members = (members & {self._root}) | snapshot.descendants(ancestors)
        self._members = members

    def _root_session(self, snapshot: Snapshot) -> set[psutil.Process]:
        """The root's session outlives the root. Once it is empty, its id is anyone's."""
        if self._root is None:
            return set()
        session = snapshot.by_session[self._root.pid]
        if not session or any(p.pid == self._root.pid and p != self._root for p in session):
            self._root = None
            return set()
        return session

    def _signal(self, signum: int) -> None:
        """Signal each member once: through the root's group if possible, and else by itself."""
        remaining = self._members
        if self._root is not None:
            group = self._root.pid
            # A live member keeps the group's id from having been reused.
            if grouped := {member for member in remaining if _is_in_group(member, group)}:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(group, signum)
                    remaining = remaining - grouped
        for member in remaining:
            send(member, signum)


def find_process(pid: int, born: float) -> psutil.Process | None:
    """Return a process, unless it is gone or its pid has passed to another."""
    with suppress(psutil.Error):
        if pid and (process := psutil.Process(pid)).create_time() == born:
            return process
    return None


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and not _is_zombie(process)
    except psutil.NoSuchProcess:
        return False
    except (psutil.AccessDenied, OSError):
        return True


def send(process: psutil.Process, signum: int) -> None:
    """Signal a process, unless it is gone or its pid has passed to another."""
    with suppress(psutil.Error, OSError):
        process.send_signal(signum)


async def wait_for_exit(
    processes: Iterable[psutil.Process], seconds: float
) -> list[psutil.Process]:
    """Wait for processes that need not be our children. Return those that are left."""
    clock = asyncio.get_running_loop().time
    deadline = clock() + seconds
    left = list(processes)
    for pause in backoff(0.002, 0.05):
        if not (left := list(filter(is_alive, left))) or clock() >= deadline:
            break
        await asyncio.sleep(min(pause, deadline - clock()))
    return left


def _environment(process: psutil.Process) -> dict[str, str]:
    """Linux shows an empty one during an `exec`, so that is read again afterwards. Blocks."""
    deadline = time.monotonic() + _EXEC_TIMEOUT
    for _ in range(_READINGS):
        if environment := process.environ():
            return environment
        while _is_in_exec(process) and time.monotonic() < deadline:
            time.sleep(0.001)
    return {}


def _is_in_exec(process: psutil.Process) -> bool:
    """The new program has its stack at once, and its code only when its environment is in place."""
    if sys.platform != "linux":
        return False
    memory = process.memory_info()
    return memory.data > 0 and memory.text == 0


def _is_kernel_thread(pid: int) -> bool:
    """Most processes of a quiet machine are. None is in a tree, and each is slow to read."""
    if sys.platform != "linux":
        return False
    with suppress(OSError, IndexError), io.FileIO(f"/proc/{pid}/stat") as stat:
        flags = stat.read().rpartition(b")")[2].split()[6]
        return bool(int(flags) & _PF_KTHREAD)
    return False


def _is_zombie(process: psutil.Process) -> bool:
    """Linux reports a zombie as soon as the main thread ends, although others may run on."""
    return process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1


def _is_in_group(process: psutil.Process, group: int) -> bool:
    try:
        return os.getpgid(process.pid) == group and is_alive(process)
    except OSError:
        return False
