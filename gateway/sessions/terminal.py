"""A conversation that `gateway sessions open` has in a terminal, and taking it over from there.

All that is known of it is in two files, so either the gateway or that command may die meanwhile.
"""

import asyncio
import signal
import socket
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import psutil

from gateway.base import locks
from gateway.base.markdown import code
from gateway.base.wording import ago
from gateway.host import tree

_POLL = 0.1
_GRACE = 5.0
_COMMAND_TIMEOUT = _GRACE + 3  # For `gateway sessions open` to end its agent by itself.


@dataclass(frozen=True)
class OpenTerminal:
    """One run of `gateway sessions open`. It and its agent both hold the session's lock."""

    lock: Path
    pid: int  #: The command's. Its agent may have outlived it.

    @classmethod
    def of(cls, state_dir: Path, session: str) -> Self | None:
        lock = locks.terminal_lock(state_dir, session)
        return None if (pid := locks.holder(lock)) is None else cls(lock, pid)

    @property
    def is_open(self) -> bool:
        return locks.holder(self.lock) == self.pid

    @property
    def environment(self) -> dict[str, str]:
        """What marks the agent and all that it starts."""
        return {tree.MARKER: f"terminal.{self.lock.stem}.{self.pid}"}

    @property
    def taken_by(self) -> str | None:
        """The name of the person who has asked for the conversation, if anybody has."""
        try:
            return self._request.read_text(errors="replace")
        except OSError:
            return None

    def place(self) -> str:
        """Where it is, and for how long it has been there, in Markdown."""
        words = f"on {code(socket.gethostname())}"
        with suppress(psutil.Error, OSError):
            if device := psutil.Process(self.pid).terminal():
                words += f" ({code(device.removeprefix('/dev/'))})"
        with suppress(OSError):
            words += f", opened {ago(self.lock.stat().st_mtime)}"
        return words

    async def take_over(self, by: str) -> bool:
        """Have the agent ended, and say whether the conversation is then free.

        The command does that itself if it can, so that it can tidy the terminal and say why.
        """
        draft = self._request.with_suffix(".new")
        await asyncio.to_thread(draft.write_text, by, errors="replace")
        await asyncio.to_thread(draft.replace, self._request)
        if command := self._command():
            tree.send(command, signal.SIGCONT)  # It may have been put aside with Ctrl-Z.
            await self._closes_within(_COMMAND_TIMEOUT)
        if self.is_open:
            await self.end_agent()
        return await self._closes_within(1)

    async def end_agent(self, root: psutil.Process | None = None) -> None:
        """End the agent and all that it started: with TERM, and after a grace with KILL."""
        marker = self.environment[tree.MARKER]
        await tree.Tree(tree.ProcessScanner({}), marker, root).end(_GRACE)

    def forget_requests(self) -> None:
        """Delete the requests to take over, also those that a killed command has left."""
        for request in self.lock.parent.glob(f"{self.lock.stem}.*.takeover"):
            request.unlink(missing_ok=True)

    @property
    def _request(self) -> Path:
        return self.lock.with_suffix(f".{self.pid}.takeover")

    def _command(self) -> psutil.Process | None:
        with suppress(psutil.Error):
            if self.pid and tree.is_alive(process := psutil.Process(self.pid)):
                return process
        return None

    async def _closes_within(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while self.is_open and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(_POLL)
        return not self.is_open
