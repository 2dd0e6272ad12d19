"""Break the gateway, its host, its disk and its platforms at random while people write to it.

    python -m tests.chaos --kills 500 --chats 20 --seed 1

With `--links nats nats ssh` the agents run on a machine behind each, and the faults are partitions,
kills of the broker and the gateway, and restarts of `gateway join`.

The seed fixes the faults and what each person asks for. It cannot fix how they interleave with the
real processes.
"""

import argparse
import asyncio
import sys
import time

from gateway.testing import Installation, ModelAPI
from tests.chaos.run import run
from tests.support.machines import LINKS


async def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in (("kills", 500), ("chats", 20), ("seed", 1)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--links", nargs="+", choices=LINKS, default=())
    options, started = parser.parse_args(), time.monotonic()
    async with ModelAPI() as model, Installation(model) as gateway:
        tally = await run(gateway, **vars(options))
        if not tally.clean:
            print(gateway.log[-20_000:])
    for name, value in vars(tally).items():
        print(
            f"{name.replace('_', ' '):26}{dict(value) if isinstance(value, dict) else value or 0}"
        )
    print(f"{'minutes':26}{(time.monotonic() - started) / 60:.0f}")
    return 0 if tally.clean else 1


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
