"""What can be updated."""

from typing import Protocol

from gateway.builtin.updates.shell import Shell

GATEWAY = "gateway"
LOOKUP_PATIENCE = 30.0


class Target(Protocol):
    """Every failure is raised as a `UserError` that says why."""

    @property
    def obstacle(self) -> str | None:
        """Why this cannot be updated from here, if that is known without running anything."""

    async def installed(self, shell: Shell) -> str: ...

    async def latest(self, shell: Shell) -> str | None:
        """None if only the updater itself can tell."""

    async def install(self, shell: Shell) -> None:
        """Install what `latest` has just found."""
