"""What `gateway join` runs on a machine, and how it is found and ended there."""

import asyncio
import hashlib
import logging
import secrets
import signal
import socket
from collections.abc import Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Any

from gateway.base import locks
from gateway.base.tasks import cancel
from gateway.config import places
from gateway.host import registry
from gateway.links import keys
from gateway.links.bridge import Bridge, default_root
from gateway.links.stdio import StdioStream
from gateway.links.stream import LinkError
from gateway.links.ticket import Ticket
from gateway.links.upkeep import stop_hosts

log = logging.getLogger(__name__)


def roots() -> list[Path]:
    """This user's folders of state directories: the usual one, and any that `join` was given."""
    usual = default_root()
    found = [usual, *(link.resolve() for link in usual.glob("*.root"))]
    return [root for root in dict.fromkeys(found) if root.is_dir()]


def service_ticket(root: Path) -> Path:
    """Where `gateway install --join` keeps the ticket."""
    return root / "ticket"


def service_file(root: Path) -> Path:
    return places.service_file(service_ticket(root))


def lock_file(root: Path, ticket: Ticket) -> Path:
    return root / f"{ticket.subjects.key}.lock"


def has_host(root: Path) -> bool:
    return any(registry.live_pids(folder.parent, "host") for folder in root.glob("*/host"))


def running_joins(root: Path) -> list[int]:
    return [pid for lock in root.glob("*.lock") if (pid := locks.holder(lock))]


def claim(root: Path, ticket: Ticket) -> keys.Holder:
    """Be the only one here that serves this ticket, for as long as this process lives."""
    lock = lock_file(root, ticket)
    if locks.acquire(lock) is None:
        pid = locks.holder(lock)
        raise LinkError(f"`gateway join` (pid {pid}) is already running with this ticket.")
    if root != default_root().resolve():
        with suppress(OSError):  # It has been noted before, or the home folder is read-only.
            default_root().mkdir(0o700, parents=True, exist_ok=True)
            (default_root() / f"{hashlib.sha256(bytes(root)).hexdigest()[:16]}.root").symlink_to(
                root
            )
    return keys.Holder(_lasting_id(root), socket.gethostname())


def _lasting_id(root: Path) -> str:
    """The system's own id tells computers apart that share a home folder, or copies of one."""
    seed = keys.first_written(root / "id", secrets.token_hex(16)).encode()
    with suppress(OSError):
        seed += Path("/etc/machine-id").read_bytes()
    return hashlib.sha256(seed).hexdigest()[:32]


async def serve_ticket(root: Path, ticket: Ticket, file: Path, holder: keys.Holder) -> None:
    from gateway.links.member import Member

    member = Member(ticket, holder, _bridge(root, file).serve)
    ending = await _until_signal(member.run())
    if isinstance(ending, str):
        raise LinkError(f"The gateway refuses this machine: {ending}.")
    if ending == signal.SIGINT:
        await stop_hosts(root)
    log.info("Stopped." if ending == signal.SIGINT else "Ended. Agents keep working.")


async def serve_stdio(root: Path) -> None:
    await _bridge(root).serve(await StdioStream.open())


def _bridge(root: Path, *protected: Path) -> Bridge:
    return Bridge(root, [*protected, service_ticket(root), service_file(root)])


async def _until_signal(work: Coroutine[Any, Any, str]) -> str | signal.Signals:
    loop, received = asyncio.get_running_loop(), asyncio.Queue[signal.Signals]()
    for signum in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signum != signal.SIGHUP or signal.getsignal(signum) != signal.SIG_IGN:  # For nohup.
            loop.add_signal_handler(signum, received.put_nowait, signum)
    working, signalled = asyncio.create_task(work), asyncio.create_task(received.get())
    await asyncio.wait([working, signalled], return_when=asyncio.FIRST_COMPLETED)
    ending = signalled.result() if signalled.done() else working.result()
    await cancel(working, signalled)
    return ending
