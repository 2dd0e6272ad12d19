"""Lines from stdin are messages. Buttons are numbered, and typing a number presses one."""

import asyncio
import os
import signal
import time
import uuid
from collections.abc import AsyncIterator

from gateway.api import Button, Channel, Incoming, Inlet, Limits, Outgoing, Press, Sender
from gateway_terminal.printer import Printer

_CHAT = "local"
_USER = Sender("local", "you")
_STDIN = 0
_MAX_BUTTONS = 99


class TerminalChannel(Channel):
    limits = Limits(long_text=None, typing_every=3600)

    def __init__(self) -> None:
        self._printer = Printer()
        self._buttons: dict[str, tuple[str, Button]] = {}

    async def run(self, inlet: Inlet) -> None:
        await self._printer.hint("Write to the agent. /help lists the commands; Ctrl-C stops.")
        async with asyncio.TaskGroup() as group:
            group.create_task(_report_health(inlet))
            async for line in _lines():
                await self._handle_line(inlet, line)
            if os.isatty(_STDIN):  # Ctrl-D means the same as Ctrl-C.
                signal.raise_signal(signal.SIGINT)

    async def send(self, chat: str, message: Outgoing) -> str:
        labels = []
        for button in (button for row in message.buttons for button in row):
            if len(self._buttons) >= _MAX_BUTTONS:
                del self._buttons[next(iter(self._buttons))]
            number = next(str(n) for n in range(1, _MAX_BUTTONS + 1) if str(n) not in self._buttons)
            self._buttons[number] = (message.key, button)
            labels.append(f"[{number}] {button.label}")
        if message.file:
            await self._printer.hint(f"The agent offered {message.file.name}, from its workspace.")
        else:
            repeat = "*(possibly a repeat)*\n\n" if message.unsure_since else ""
            await self._printer.markdown(repeat + message.part.text, "   ".join(labels))
        return message.key

    async def typing(self, chat: str) -> None:
        await self._printer.hint("…")

    async def direct_chat(self, user: str) -> str:
        return _CHAT

    async def _handle_line(self, inlet: Inlet, line: str) -> None:
        event = uuid.uuid4().hex
        if chosen := self._buttons.get(line):
            message, button = chosen
            press = Press(id=event, chat=_CHAT, sender=_USER, data=button.data)
            if toast := await inlet.press(press):
                await self._printer.hint(toast)
                self._buttons = {n: b for n, b in self._buttons.items() if b[0] != message}
        elif line:
            # A number that answers the agent must not press a button of some old list.
            self._buttons = {
                n: b for n, b in self._buttons.items() if b[1].data.startswith("/answer")
            }
            await inlet.receive(
                Incoming(id=event, chat=_CHAT, sender=_USER, text=line, sent_at=time.time())
            )


async def _report_health(inlet: Inlet) -> None:
    while True:
        inlet.heard()
        await asyncio.sleep(60)


async def _lines() -> AsyncIterator[str]:
    """stdin stays in blocking mode, which it shares with stdout and with the shell."""
    loop, pending = asyncio.get_running_loop(), b""
    while True:
        readable = asyncio.Event()
        try:
            loop.add_reader(_STDIN, readable.set)
        except PermissionError:  # A file, or /dev/null: always readable.
            readable.set()
        try:
            await readable.wait()
        finally:
            loop.remove_reader(_STDIN)
        data = os.read(_STDIN, 2**16)
        *lines, pending = (pending + (data or b"\n")).split(b"\n")
        for line in lines:
            yield line.decode(errors="replace").strip()
        if not data:
            return
