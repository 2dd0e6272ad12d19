"""Joining this process's own terminal to one of the host's."""

import asyncio
import os
import re
import signal
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from gateway.hosts import sandboxed
from gateway.hosts.client import Client, HostClient, HostError

_KEYBOARD, _DISPLAY = 0, 1
_LONG_POLL = 600.0
# Ctrl-], also as it is sent once a program has asked for either of the extended keyboard protocols.
_DETACH = re.compile(rb"\x1d|\x1b\[93;5u|\x1b\[27;5;93~")
# Undoes what a program may have switched on: colours, margins, the other screen, a hidden cursor,
# the mouse, focus reports, bracketed paste and keyboard modes.
_RESTORE = (
    b"\x1b[?1047l\x1b7\x1b[r\x1b8\x1b[0m\x1b[?25h\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l"
    b"\x1b[?1004l\x1b[?2004l\x1b[?1l\x1b>\x1b[<u\x1b[>4m\r\n"
)


async def attach(state_dir: Path, pid: int) -> bool:
    """`join` a process's terminal, at the gateway's own host or at that of the sandbox it is in."""
    async with HostClient(state_dir, start=False) as host:
        if not (found := await _in_sandbox(host, pid)):
            return await join(host, pid)
    sandbox, inner_pid = found
    async with sandboxed.SandboxClient(sandboxed.socket_path(state_dir, sandbox)) as inside:
        return await join(inside, inner_pid)


async def join(client: Client, pid: int) -> bool:
    """Relay until the detach key or the program's end. Return whether the program runs on."""
    await _resize(client, pid)
    with _raw_mode():
        relays = [
            asyncio.create_task(relay(client, pid))
            for relay in (_relay_output, _relay_input, _relay_size)
        ]
        try:
            return await next(asyncio.as_completed(relays))
        finally:
            for relay in relays:
                relay.cancel()
            await asyncio.gather(*relays, return_exceptions=True)


async def _in_sandbox(host: HostClient, pid: int) -> tuple[str, int] | None:
    """The name of the sandbox that holds a process, and the pid that it has in there."""
    for launch in await host.launches():
        if launch.alive and launch.id.startswith(sandboxed.LAUNCH_PREFIX):
            for inner, outer in (await asyncio.to_thread(sandboxed.outer_pids, launch.pid)).items():
                if outer == pid:
                    return launch.id.removeprefix(sandboxed.LAUNCH_PREFIX), inner
    return None


async def _relay_output(client: Client, pid: int) -> bool:
    offset, closed = 0, False
    while not closed:
        data, offset, closed = await client.watch_terminal(pid, offset, _LONG_POLL)
        await asyncio.to_thread(_display, data)
    return False


async def _relay_input(client: Client, pid: int) -> bool:
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    while True:
        readable.clear()
        loop.add_reader(_KEYBOARD, readable.set)
        try:
            await readable.wait()
        finally:
            loop.remove_reader(_KEYBOARD)
        typed, *after_detach = _DETACH.split(os.read(_KEYBOARD, 4096) or b"\x1d")
        try:
            await client.type_into_terminal(pid, typed)
        except HostError as error:
            if error.code != "input_full":
                raise
            _display(b"\a")
        if after_detach:
            return True


async def _relay_size(client: Client, pid: int) -> bool:
    """Follow the window's size, until this process is told to end."""
    signals: asyncio.Queue[int] = asyncio.Queue()
    for signum in (signal.SIGWINCH, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(signum, signals.put_nowait, signum)
    while await signals.get() == signal.SIGWINCH:
        await _resize(client, pid)
    return True


async def _resize(client: Client, pid: int) -> None:
    columns, rows = os.get_terminal_size(_DISPLAY)
    await client.resize_terminal(pid, columns, rows)


def _display(data: bytes) -> None:
    while data:
        data = data[os.write(_DISPLAY, data) :]


@contextmanager
def _raw_mode() -> Iterator[None]:
    before = termios.tcgetattr(_KEYBOARD)
    tty.setraw(_KEYBOARD, termios.TCSADRAIN)
    try:
        yield
    finally:
        reset_terminal(before)


def reset_terminal(modes: list[Any]) -> None:
    """Go back to `modes` after a full-screen program. Keys that were meant for it are dropped."""
    with suppress(OSError, termios.error):  # The window may have been closed.
        _display(_RESTORE)
        termios.tcsetattr(_KEYBOARD, termios.TCSAFLUSH, modes)
