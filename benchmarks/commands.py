"""`gateway status` on a running gateway, beside an interpreter that does nothing."""

import asyncio
import sys
import time
from functools import partial
from pathlib import Path

from benchmarks.claude import through_gateway
from benchmarks.figures import alternately, compare
from gateway.testing import Installation, ModelAPI

CHATS, RUNS = 5, 31
GATEWAY = Path(sys.executable).with_name("gateway")


async def timed(gateway, *command):
    env = gateway.env | {"GATEWAY_CONFIG": str(gateway.config_path)}
    started = time.monotonic()
    process = await asyncio.create_subprocess_exec(
        *command, env=env, stdout=asyncio.subprocess.DEVNULL
    )
    assert await process.wait() == 0
    return time.monotonic() - started


async def measure():
    async with ModelAPI() as model, Installation(model) as gateway:
        chats = [gateway.chat(str(person)) for person in range(CHATS)]
        await gateway.start()
        for chat in chats:
            await through_gateway(model, chat)
        for command in ("status", "status --json"):
            ours, bare = await alternately(
                RUNS,
                partial(timed, gateway, GATEWAY, *command.split()),
                partial(timed, gateway, sys.executable, "-c", "pass"),
            )
            compare(f"gateway {command}", ours, bare, "bare interpreter")
