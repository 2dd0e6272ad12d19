"""The speed of the stand-ins and the scripted model, with a short history and a long one."""

import time

from benchmarks.figures import compare
from tests.support.long_history import WORKLOADS

SHORT, LONG, ROUNDS = 100, 10_000, 50


async def measure():
    for name, workload in WORKLOADS.items():
        async with workload(SHORT) as short, workload(LONG) as long:
            samples = {short: [], long: []}
            for _ in range(ROUNDS):
                for work, times in samples.items():
                    started = time.monotonic()
                    await work()
                    times.append(time.monotonic() - started)
        compare(f"{name}, with {LONG:,} stored", samples[long], samples[short], f"with {SHORT}")
