"""What goes wrong during a run, and when."""

import asyncio
import itertools
import os
import signal
import sqlite3
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress

import psutil

from gateway.host.ownership import live_hosts
from gateway.host.tree import is_alive
from gateway.store import values
from gateway.testing import eventually
from tests.support.faults import full_disk, hang_host, locked_database

#: A long run has one of the heavy faults for this many kills. A short one has each of them once.
KILLS_PER_HEAVY_FAULT = 10
FROZEN_HOST_TIMEOUT = 180


async def serving(gateway):
    async def status():
        with suppress(OSError):
            return await gateway.call("status")

    return await eventually(status, "the gateway to serve")


def forget_logins(gateway):
    """Past 20 Discord logins an hour the gateway waits, and would be killed first."""
    with closing(sqlite3.connect(gateway.state_dir / "gateway.db", timeout=30)) as db, db:
        values.put(db, "channel discord", "sessions", None)


class Faults:
    def __init__(self, gateway, platforms, rng):
        self.gateway, self.platforms, self.rng = gateway, platforms, rng
        self.counts = Counter()
        #: When each fault that may cost an answer was over. No other fault excuses an error.
        self.costly = []
        self.heavy = [self.kill_host, self.fill_disk, self.freeze_host, self.refuse, self.lock]

    async def strike(self, kills):
        every = max(min(KILLS_PER_HEAVY_FAULT, kills // len(self.heavy)), 1)
        heavy = itertools.cycle(self.rng.sample(self.heavy, len(self.heavy)))
        for number in range(1, kills + 1):
            # A fifth of the kills fall into the start-up, and the rest into the work.
            if number % every == 0:
                await serving(self.gateway)
                await next(heavy)()
            elif self.rng.random() > 0.2:
                await serving(self.gateway)
            await asyncio.sleep(self.rng.uniform(0, 0.8))
            if self.rng.random() < 0.5:
                self.misbehave(self.rng.choice(self.platforms))
                await asyncio.sleep(self.rng.uniform(0, 0.4))
            await self.gateway.kill()
            self.counts["kills of the gateway"] += 1
            if number % 15 == 0:
                forget_logins(self.gateway)
            await self.gateway.start(save=False, wait=False)

    def misbehave(self, platform):
        api = platform.api
        self.counts["platform faults"] += 1
        self.rng.choice(
            [
                lambda: api.fail_next(api.SEND, 500),
                lambda: api.fail_next(api.SEND, 429, retry_after=1),
                lambda: api.drop_next(api.SEND),
                lambda: api.drop_next(api.SEND, after_effect=True),
                lambda: api.delay_next(api.SEND, 2),
                lambda: api.outage(1.5, 502),
                api.disconnect,
                lambda: api.drop_next("getUpdates", after_effect=True) or api.disconnect(),
            ]
        )()

    async def refuse(self):
        """People see to it that an answer is refused: see `Person.script`."""
        self.counts["refusals"] += len(self.platforms)
        for platform in self.platforms:
            platform.refusals_due += 1

    async def kill_host(self):
        self.counts["kills of the host"] += 1
        (await self.host()).kill()
        self.costly.append(time.monotonic())

    async def freeze_host(self):
        """First by a signal, which costs nothing, and then for good."""
        self.counts["frozen hosts"] += 1
        host = await self.host()
        os.kill(host.pid, signal.SIGSTOP)
        await eventually(lambda: host.status() != psutil.STATUS_STOPPED, "the host to carry on")

        def replaced():
            hang_host(self.gateway)
            self.costly.append(time.monotonic())
            return not is_alive(host)

        await eventually(replaced, "the frozen host's end", timeout=FROZEN_HOST_TIMEOUT)

    async def fill_disk(self):
        self.counts["full disks"] += 1
        with ExitStack() as stack:
            for pid in ((await serving(self.gateway))["pid"], (await self.host()).pid):
                stack.enter_context(full_disk(self.gateway, pid))
            await asyncio.sleep(self.rng.uniform(2, 8))
        self.costly.append(time.monotonic())  # The host starts no agent that it cannot record.

    async def lock(self):
        """The gateway is killed and started again under the lock."""
        self.counts["locked databases"] += 1
        await self.gateway.kill()
        with locked_database(self.gateway):
            await self.gateway.start(save=False, wait=False)
            await asyncio.sleep(self.rng.uniform(2, 8))

    async def host(self):
        (pid,) = await eventually(lambda: live_hosts(self.gateway.state_dir), "a host")
        return psutil.Process(pid)
