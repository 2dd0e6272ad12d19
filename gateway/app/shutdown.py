"""The request for the gateway to end, and how."""

import asyncio
from typing import Literal

#: "leave" lets agents work on, "restart" does too and comes back, and "stop" ends everything.
ExitMode = Literal["leave", "restart", "stop"]


class Shutdown:
    def __init__(self) -> None:
        self.mode: ExitMode = "leave"
        self._requested = asyncio.Event()

    def request(self, mode: ExitMode) -> None:
        """A request to stop outranks any other."""
        self.mode = "stop" if "stop" in (mode, self.mode) else mode
        self._requested.set()

    async def wait(self) -> None:
        await self._requested.wait()
