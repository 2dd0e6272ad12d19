"""What can be updated."""

from typing import Protocol

from gateway.builtin.updates.runner import CommandRunner

GATEWAY = "gateway"
LOOKUP_TIMEOUT = 30.0


class Target(Protocol):
    """Every failure is raised as a `UserError` that says why."""

    @property
    def unavailable_because(self) -> str | None:
        """Why this cannot be updated from here, if that is known without running anything."""

    async def installed(self, runner: CommandRunner) -> str: ...

    async def latest(self, runner: CommandRunner) -> str | None:
        """None if only the updater itself can tell."""

    async def install(self, runner: CommandRunner) -> str:
        """Install what `latest` has just found, and return the updater's last words."""
