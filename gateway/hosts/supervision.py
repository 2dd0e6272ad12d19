"""Starting and ending the host's own process, from outside it."""

import asyncio
import logging
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from gateway.host import ownership, paths, registry, tree
from gateway.host.descendants import load_seen
from gateway.host.errors import survivors_error
from gateway.host.identity import PACKAGE_ROOT
from gateway.host.orphans import end_trees, find_orphans, prune_registry
from gateway.host.records import load_records
from gateway.host.services.record import load_services
from gateway.hosts.errors import HostUnavailable

log = logging.getLogger(__name__)

EXIT_TIMEOUT = 10.0
_MAX_LOG = 1 << 20
_HOST_ARGUMENTS = ("-m", "gateway.host", "--detach")
# What an interpreter needs to start. Tokens are not passed on.
_INHERITED = (
    "DYLD_LIBRARY_PATH",
    "HOME",
    "LANG",
    "LC_ALL",
    "LC_CTYPE",
    "LD_LIBRARY_PATH",
    "PATH",
    "PYTHONHOME",
    "PYTHONPATH",
    "PYTHONUSERBASE",
    "TZ",
)


def host_environment() -> dict[str, str]:
    return {name: os.environ[name] for name in _INHERITED if name in os.environ}


async def start_host(state_dir: Path) -> bool:
    """Start a detached host. Return False if another process holds the state directory."""
    output = _open_log(state_dir)
    try:
        launcher = await asyncio.create_subprocess_exec(
            *(sys.executable, *_HOST_ARGUMENTS, paths.host_dir(state_dir).parent),
            cwd=PACKAGE_ROOT,
            env={**host_environment(), tree.MARKER: tree.LEFT},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    finally:
        os.close(output)
    try:
        status = await launcher.wait()
    finally:
        if launcher.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(launcher.pid, signal.SIGKILL)
            await launcher.wait()
    if status not in (0, ownership.ALREADY_RUNNING):
        message = f"the host failed to start (status {status}); {log_hint(state_dir)}"
        raise HostUnavailable(message, "start_failed")
    return status == 0


async def wait_until_gone(pid: int) -> None:
    """Wait for a host that has been told to exit."""
    with suppress(psutil.NoSuchProcess):
        if await tree.wait_for_exit([psutil.Process(pid)], EXIT_TIMEOUT):
            message = f"the host (pid {pid}) is still running after {EXIT_TIMEOUT:g} s"
            raise HostUnavailable(message, "still_running")


def wake_or_kill(pid: int, *, kill: bool) -> None:
    """A host that a signal has stopped only needs another, and then nothing is lost."""
    if kill:
        log.error("killing the host (pid %d), which does not answer", pid)
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL if kill else signal.SIGCONT)


def find_hosts(state_dir: Path) -> list[int]:
    """Return the pids of a state directory's hosts, without the help of its files. Blocks."""
    found = set(registry.live_pids(state_dir, "host"))
    # A host of the first release is not in the registry, and outlives an upgrade.
    arguments = [*_HOST_ARGUMENTS, str(state_dir.expanduser().resolve())]
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if process.cmdline()[1:] == arguments and _is_our_host(process):
                found.add(pid)
    return sorted(found)


def _is_our_host(process: psutil.Process) -> bool:
    """A session's leader is only the launcher. In a container, the path is another directory."""
    if process.uids().real != os.getuid() or os.getsid(process.pid) == process.pid:
        return False
    return sys.platform != "linux" or Path(f"/proc/{process.pid}/root").samefile("/")


async def end_hosts(state_dir: Path) -> None:
    """End every host of a state directory by signal, which needs no socket, token or answer."""
    hosts = []
    for pid in {*ownership.live_hosts(state_dir), *await asyncio.to_thread(find_hosts, state_dir)}:
        with suppress(psutil.NoSuchProcess):
            hosts.append(psutil.Process(pid))
    for signum in (signal.SIGTERM, signal.SIGKILL):
        for host in hosts:
            tree.send(host, signum)
            tree.send(host, signal.SIGCONT)
        hosts = await tree.wait_for_exit(hosts, EXIT_TIMEOUT)
    if hosts:
        raise HostUnavailable(f"the host (pid {hosts[0].pid}) outlasted SIGKILL", "still_running")


async def end_orphans(state_dir: Path) -> bool:
    """End what dead hosts left running. Return False, doing nothing, if there is a live host."""
    clock = asyncio.get_running_loop().time
    deadline = clock() + EXIT_TIMEOUT
    # A holder of the lock without a pid file is a host about to write one, or a caller like us.
    while (lock := ownership.take_lock(state_dir)) is None:
        if ownership.live_hosts(state_dir):
            return False
        if clock() > deadline:
            raise HostUnavailable(f"another process keeps {state_dir} locked", "still_running")
        await asyncio.sleep(0.02)
    try:
        scanner = tree.ProcessScanner(await asyncio.to_thread(load_seen, state_dir))
        if survivors := await end_trees(await _orphans(state_dir, scanner)):
            raise survivors_error(survivors)
        await prune_registry(state_dir, scanner)
    finally:
        os.close(lock)
    return True


async def _orphans(state_dir: Path, scanner: tree.ProcessScanner) -> list[tree.Tree]:
    """Return every tree, also of a deleted directory, but those that the next host can adopt."""
    scope = paths.fingerprint(state_dir)
    scopes = {scope, *(entry.scope for entry in registry.entries(state_dir))}
    records = await asyncio.to_thread(load_records, state_dir)
    orphans = await find_orphans([*scopes, *map(tree.detached_scope, scopes)], records, scanner)
    for service in (await asyncio.to_thread(load_services, state_dir)).values():
        if service.marker.startswith(tree.detached_scope(scope)):
            orphans.pop(service.marker, None)
        elif service.marker.startswith(scope) and not service.ended:
            # A root may have lost its marker.
            orphans[service.marker] = tree.Tree(scanner, service.marker, service.find_root())
    return list(orphans.values())


def was_deleted(state_dir: Path) -> bool:
    """Whether processes may remain, out of a new host's reach, of files that were at this path."""
    scope = paths.fingerprint(state_dir)
    replaced = any(entry.scope != scope for entry in registry.entries(state_dir))
    return bool(replaced or find_hosts(state_dir)) and not ownership.is_owned(state_dir)


def log_hint(state_dir: Path) -> str:
    """Point at the host's log, and quote its last line."""
    path = paths.log_path(state_dir)
    with suppress(OSError), path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 1000))
        if lines := file.read().decode(errors="replace").strip().splitlines():
            return f"{path} ends with: {lines[-1]}"
    return f"see {path}"


def _open_log(state_dir: Path) -> int:
    path = paths.log_path(state_dir)
    with suppress(FileNotFoundError):
        if path.stat().st_size > _MAX_LOG:
            path.replace(path.with_suffix(".log.1"))
    return paths.open_private(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
