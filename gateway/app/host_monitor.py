"""Keeping a host running, and replacing an outdated one when that costs nothing."""

import asyncio
import contextlib
import logging

from gateway.app.context import Context
from gateway.base.tasks import describe, keep_running
from gateway.host.identity import build_id
from gateway.sessions.machine import clock, lifecycle
from gateway.sessions.machine.state import Ending
from gateway.sessions.session import Runner
from gateway.sessions.supervisor import Supervisor

log = logging.getLogger(__name__)

_LOOK_EVERY = 2.0
_EXIT_PATIENCE = 10.0


class HostKeeper:
    def __init__(self, context: Context, supervisor: Supervisor) -> None:
        self._host, self._supervisor = context.host, supervisor
        self._build = build_id()
        self._replacing = asyncio.Lock()
        self.problem: str | None = None

    @property
    def outdated(self) -> bool:
        return self._host.info is not None and self._host.info.build != self._build

    async def run(self) -> None:
        def failed(error: Exception) -> None:
            self.problem = describe(error)
            log.error("host: %s", self.problem)

        await keep_running(self._keep, failed)

    async def replace(self) -> None:
        """End every agent, busy or not. Each resumes under the new host."""
        async with self._replacing:
            self._supervisor.open.clear()
            try:
                await self.end_agents("host")
                await self._host.replace()
                # The files may have changed again since this gateway started.
                self._build = (await self._host.ping()).build
                log.info("the host was replaced")
            finally:
                self._supervisor.open.set()

    async def end_agents(self, why: Ending) -> None:
        async def end(runner: Runner) -> None:
            await runner.step(lifecycle.end, why)
            await runner.until(lambda: not runner.state.process, _EXIT_PATIENCE)

        # Whatever goes wrong here, the host's own shutdown still ends the process.
        await asyncio.gather(*map(end, self._supervisor.seated), return_exceptions=True)

    async def _keep(self) -> None:
        while True:
            await self._host.ping()
            self.problem = None
            await self._supervisor.clear_strays()
            while self.outdated:
                if await self._nothing_at_stake():
                    await self.replace()
                else:
                    with contextlib.suppress(TimeoutError):
                        await asyncio.wait_for(self._host.disconnected(), _LOOK_EVERY)
            await self._host.disconnected()

    async def _nothing_at_stake(self) -> bool:
        if (await self._host.request("ping")).get("attached"):
            return False
        return all(clock.is_dispensable(runner.peek()) for runner in self._supervisor.seated)
