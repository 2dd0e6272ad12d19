"""The gateway as a channel sees it, reduced to a record of what the channel reported."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import json
from collections.abc import AsyncIterator
from typing import Any

from gateway.api import Channel, ChannelSettings, Incoming, Outgoing, Part, Press, Sender
from gateway.testing import eventually

_keys = itertools.count()


class RecordingInlet:
    """Keeps repeats, which the real one drops, so that a test can see them."""

    def __init__(self, settings: ChannelSettings) -> None:
        self.commands = {"stop": "End the turn", "queue": "Hold a message for the next turn"}
        self.skills_by_chat: dict[str, dict[str, str]] = {}
        self.messages: list[Incoming] = []
        self.presses: list[Press] = []
        self.moves: list[tuple[str, str]] = []
        self.troubles: list[str] = []
        self.alerts: dict[str, str] = {}  # By key.
        self.data: dict[str, str] = {}
        self.healthy = False
        self.toast = ""
        self.attempts = 0  # Calls of `receive`, whether or not they have returned.
        self.failures = 0  # This many calls of `receive` fail.
        self.gate = asyncio.Event()  # While it is clear, `receive` and `press` do not return.
        self.gate.set()
        self.changed = asyncio.Event()  # For `eventually`.
        self._settings = settings

    async def skills(self, chat: str) -> dict[str, str]:
        return self.skills_by_chat.get(chat, {})

    async def receive(self, *messages: Incoming) -> None:
        self.attempts += 1
        self.changed.set()
        await self.gate.wait()
        if self.failures:
            self.failures -= 1
            raise OSError("disk full")
        self.messages += messages
        self.changed.set()

    async def press(self, press: Press) -> str:
        self.presses.append(press)
        self.changed.set()
        await self.gate.wait()
        return self.toast

    async def moved(self, old: str, new: str) -> None:
        self.moves.append((old, new))
        self.changed.set()

    def reachable(self, chat: str) -> None:
        """There is no outbox to wake."""

    def allows(self, sender: Sender) -> bool:
        return self._settings.allows(sender.id, sender.roles)

    def heard(self) -> None:
        self.healthy = True
        self.changed.set()

    def trouble(self, reason: str) -> None:
        self.healthy = False
        self.troubles.append(reason)
        self.changed.set()

    async def alert(self, markdown: str, key: str) -> None:
        self.alerts.setdefault(key, markdown)
        self.changed.set()

    async def recall(self, key: str) -> Any:
        return json.loads(self.data.get(key, "null"))

    async def remember(self, key: str, value: Any) -> None:
        self.data[key] = json.dumps(value)
        self.changed.set()

    @property
    def texts(self) -> list[str]:
        return [message.text for message in self.messages]

    async def got(self, text: str) -> Incoming:
        """Wait for the first message that holds `text`."""
        return await eventually(
            lambda: next((m for m in self.messages if text in m.text), None),
            repr(text),
            changed=self.changed,
            state=lambda: f"the inlet has {self.texts[-10:]}",
        )


@contextlib.asynccontextmanager
async def running(channel: Channel, inlet: RecordingInlet) -> AsyncIterator[None]:
    """Run a channel for the length of the block, which begins once it is healthy."""
    inlet.healthy = False
    async with asyncio.TaskGroup() as tasks:
        task = tasks.create_task(channel.run(inlet))
        await eventually(lambda: inlet.healthy, "a healthy channel", changed=inlet.changed)
        yield
        task.cancel()


def outgoing(text: str | Part = "", **fields: Any) -> Outgoing:
    part = Part(text) if isinstance(text, str) else text
    return Outgoing(**{"key": f"key-{next(_keys)}", "part": part} | fields)
