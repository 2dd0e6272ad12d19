"""The gateway as a channel sees it, reduced to a record of what the channel reported."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import json
from collections.abc import AsyncIterator, Callable
from typing import Any, TypeVar

from gateway.api import Channel, ChannelSettings, Incoming, Outgoing, Part, Press, Sender

T = TypeVar("T")

_keys = itertools.count()


class RecordingInlet:
    """Keeps repeats, which the real one drops, so that a test can see them."""

    def __init__(self, settings: ChannelSettings) -> None:
        self.commands = {"stop": "End the turn", "queue": "Hold a message for the next turn"}
        self.messages: list[Incoming] = []
        self.presses: list[Press] = []
        self.moves: list[tuple[str, str]] = []
        self.troubles: list[str] = []
        self.data: dict[str, str] = {}
        self.healthy = False
        self.toast = ""
        self.attempts = 0  # Calls of `receive`, whether or not they have returned.
        self.failures = 0  # This many calls of `receive` fail.
        self.gate = asyncio.Event()  # While it is clear, `receive` and `press` do not return.
        self.gate.set()
        self._settings = settings
        self._changed = asyncio.Event()

    async def receive(self, *messages: Incoming) -> None:
        self.attempts += 1
        self._notify()
        await self.gate.wait()
        if self.failures:
            self.failures -= 1
            raise OSError("disk full")
        self.messages += messages
        self._notify()

    async def press(self, press: Press) -> str:
        self.presses.append(press)
        self._notify()
        await self.gate.wait()
        return self.toast

    async def moved(self, old: str, new: str) -> None:
        self.moves.append((old, new))
        self._notify()

    def allows(self, sender: Sender) -> bool:
        return self._settings.allows(sender.id, sender.roles)

    def heard(self) -> None:
        self.healthy = True
        self._notify()

    def trouble(self, reason: str) -> None:
        self.healthy = False
        self.troubles.append(reason)
        self._notify()

    async def recall(self, key: str) -> Any:
        return json.loads(self.data.get(key, "null"))

    async def remember(self, key: str, value: Any) -> None:
        self.data[key] = json.dumps(value)
        self._notify()

    @property
    def texts(self) -> list[str]:
        return [message.text for message in self.messages]

    async def until(self, probe: Callable[[], T | None], timeout: float = 15) -> T:
        async with asyncio.timeout(timeout):
            while not (found := probe()):
                await self._changed.wait()
        return found

    async def got(self, text: str) -> Incoming:
        """Wait for the first message that holds `text`."""
        return await self.until(lambda: next((m for m in self.messages if text in m.text), None))

    def _notify(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()


@contextlib.asynccontextmanager
async def running(channel: Channel, inlet: RecordingInlet) -> AsyncIterator[None]:
    """Run a channel for the length of the block, which begins once it is healthy."""
    inlet.healthy = False
    async with asyncio.TaskGroup() as tasks:
        task = tasks.create_task(channel.run(inlet))
        await inlet.until(lambda: inlet.healthy)
        yield
        task.cancel()


def outgoing(text: str | Part = "", **fields: Any) -> Outgoing:
    part = Part(text) if isinstance(text, str) else text
    return Outgoing(**{"key": f"key-{next(_keys)}", "part": part} | fields)
