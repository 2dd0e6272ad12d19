"""An operator at a real terminal, running a `gateway` command."""

import asyncio
import fcntl
import os
import signal
import struct
import termios
from contextlib import asynccontextmanager, suppress

from gateway.testing import eventually


class Console:
    def __init__(self) -> None:
        self.master, self.slave = os.openpty()
        os.set_blocking(self.master, False)
        self.process: asyncio.subprocess.Process | None = None
        self.shown = b""

    def resize(self, columns: int, rows: int) -> None:
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
        if self.process:
            self.process.send_signal(signal.SIGWINCH)

    def type(self, text: str) -> None:
        os.write(self.master, text.encode())

    async def sees(self, text: str) -> None:
        def shown() -> bool:
            with suppress(BlockingIOError):
                self.shown += os.read(self.master, 1 << 16)
            return text.encode() in self.shown

        await eventually(shown, f"the console to show {text!r}")


@asynccontextmanager
async def console_running(gateway, *arguments: str):
    console = Console()
    console.resize(100, 30)
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), console.slave)
    console.process = await gateway._spawn(list(arguments), **streams)
    try:
        yield console
    finally:
        print(console.shown.decode(errors="replace"))
        with suppress(ProcessLookupError):
            console.process.kill()
        await console.process.wait()
        os.close(console.master)
        os.close(console.slave)
