"""What goes wrong between a gateway and its machines. None of it may cost an answer."""

import asyncio
import itertools
import signal
from collections import Counter

from tests.chaos.faults import forget_logins, serving

#: Longer than it takes for a session to be told, and for the silence timeout to pass.
LONG_PARTITION = 16


class LinkFaults:
    """Each machine, the broker and the gateway has faults of its own, so that they overlap."""

    costly = ()

    def __init__(self, gateway, machines, rng):
        self.gateway, self.machines, self.rng = gateway, machines, rng
        self.counts = Counter()

    async def strike(self, kills):
        over = asyncio.Event()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.repeat(over, [self.kill_broker], calm=25))
            for machine in self.machines.all.values():
                faults = [self.cut_briefly, self.cut_for_long, self.restart_join]
                tasks.create_task(self.repeat(over, faults, machine, calm=12))
            await self.kill_gateway(kills, self.own_rng())
            over.set()

    def own_rng(self):
        """So that what one task draws does not depend on how it interleaves with the others."""
        return type(self.rng)(self.rng.random())

    def repeat(self, over, faults, *arguments, calm):
        """Each fault comes at least once."""
        rng = self.own_rng()

        async def run():
            for number, fault in enumerate(itertools.cycle(rng.sample(faults, len(faults)))):
                if over.is_set() and number >= len(faults):
                    return
                await asyncio.sleep(rng.uniform(2, calm if number >= len(faults) else 6))
                await fault(rng, *arguments)

        return run()

    async def kill_gateway(self, kills, rng):
        for _ in range(kills):
            await serving(self.gateway)
            await asyncio.sleep(rng.choice([rng.uniform(0, 2), rng.uniform(2, 20)]))
            await self.gateway.kill()
            self.counts["kills of the gateway"] += 1
            forget_logins(self.gateway)
            await self.gateway.start(save=False, wait=False)

    async def kill_broker(self, rng):
        self.counts["kills of the broker"] += 1
        await self.machines.broker.kill()
        await asyncio.sleep(rng.uniform(0, 6))
        await self.machines.broker.start()

    async def cut_briefly(self, rng, machine):
        await self.cut(machine, rng.uniform(0.5, 10))

    async def cut_for_long(self, rng, machine):
        await self.cut(machine, LONG_PARTITION + rng.uniform(0, 4))

    async def cut(self, machine, seconds):
        self.counts["partitions"] += 1
        machine.cut()
        await asyncio.sleep(seconds)
        machine.mend()

    async def restart_join(self, rng, machine):
        """Over SSH, that is sshd and its bridges."""
        self.counts["restarts of join"] += 1
        await machine.kill(rng.choice([signal.SIGTERM, signal.SIGKILL]))
        await asyncio.sleep(rng.uniform(0, 3))
        await machine.start()
