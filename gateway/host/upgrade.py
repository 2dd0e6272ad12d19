"""Executing the code that is now on disk, in the same process and with the same children."""

import asyncio
import logging
import os
import signal
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, chdir
from typing import IO

from gateway.host.children import Command
from gateway.host.commands import Commands
from gateway.host.errors import HostError
from gateway.host.handover import Handover
from gateway.host.identity import PACKAGE_ROOT, build_id, source_build
from gateway.host.notifier import poll_until
from gateway.host.server import Server

#: These would end a process that has yet to set its handlers, so they are blocked until it has.
_DEFERRED_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_FINISH_TIMEOUT = 10.0
_TRIAL_TIMEOUT = 30.0
#: Clients wait this long and then for the exec, so it is well below the 3 s that a ping gets.
_PAUSE_TIMEOUT = 1.0

log = logging.getLogger(__name__)


class Upgrader:
    def __init__(
        self,
        arguments: list[str],
        server: Server,
        commands: Commands,
        is_steady: Callable[[], bool],
        hand_over: Callable[[], Handover],
    ) -> None:
        """`is_steady` tells that no child is half-way through something, such as its teardown."""
        self._argv = [sys.executable, "-m", "gateway.host", *arguments]
        self._server, self._commands = server, commands
        self._is_steady, self._hand_over = is_steady, hand_over
        self._lock = asyncio.Lock()

    async def upgrade(self) -> None:
        """Return only if the code on disk is what runs. After a `HostError`, all is as it was."""
        async with self._lock:
            if await asyncio.to_thread(source_build) in (None, build_id()):
                return
            # With nothing paused yet, a long command delays no other request.
            if under_way := self._server.unrepeatable:
                _, unfinished = await asyncio.wait(under_way, timeout=_FINISH_TIMEOUT)
                if unfinished:
                    raise _busy("a command or a stop is under way")
            build = await self._try_new_code()
            with self._server.paused():
                if not await poll_until(self._can_hand_over, _PAUSE_TIMEOUT):
                    raise _busy("a command or a stop is under way")
                if source_build() != build:
                    raise _busy("its files are still changing")
                log.info("upgrading to build %s", build)
                try:
                    self._execute(self._hand_over())
                except OSError as error:
                    raise _failed(str(error)) from error

    def _can_hand_over(self) -> bool:
        return not self._server.unrepeatable and self._is_steady()

    async def _try_new_code(self) -> str:
        """Have it read a handover and run a host with no children. Return its build."""
        command = Command([*self._argv, "--trial"], str(PACKAGE_ROOT), dict(os.environ))
        try:
            reply, output = await self._commands.run(
                command, self._hand_over().encode(), _TRIAL_TIMEOUT
            )
        except HostError as error:
            raise _failed(str(error)) from error
        if reply["timed_out"]:
            raise _failed(f"the new code did not start within {_TRIAL_TIMEOUT:g} s")
        if reply["code"] != 0:
            said = output[reply["stdout_size"] :].decode(errors="replace").strip()
            log.error("the trial of the new code failed:\n%s", said)
            cause = said.rpartition("\n")[2] or f"status {reply['code']}"
            raise _failed(f"the new code does not start: {cause}")
        return output[: reply["stdout_size"]].decode(errors="replace").strip().rpartition("\n")[2]

    def _execute(self, handover: Handover) -> None:
        """It must not yield to the event loop, where the handover would go out of date."""
        with _nameless_file() as file, chdir(PACKAGE_ROOT), ExitStack() as undo:
            file.write(handover.encode())
            file.seek(0)
            for descriptor in (file.fileno(), *handover.descriptors):
                os.set_inheritable(descriptor, True)
                undo.callback(os.set_inheritable, descriptor, False)
            signal.pthread_sigmask(signal.SIG_BLOCK, _DEFERRED_SIGNALS)
            undo.callback(accept_signals)
            os.execv(sys.executable, [*self._argv, f"--handover={file.fileno()}"])


def receive_handover(descriptor: int) -> Handover:
    with os.fdopen(descriptor, "rb") as file:
        handover = Handover.decode(file.read())
    for kept in handover.descriptors:
        os.set_inheritable(kept, False)
    return handover


def accept_signals() -> None:
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _DEFERRED_SIGNALS)


def _nameless_file() -> IO[bytes]:
    """A handover has the token and services' environments, so it stays in memory if it can."""
    if hasattr(os, "memfd_create"):
        return os.fdopen(os.memfd_create("handover"), "w+b")
    return tempfile.TemporaryFile()


def _busy(cause: str) -> HostError:
    return HostError(f"the host cannot upgrade yet: {cause}", "busy")


def _failed(cause: str) -> HostError:
    return HostError(f"the host cannot upgrade: {cause}", "upgrade_failed")
