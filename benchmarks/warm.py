"""A warm turn through the gateway and through a minimal relay, against the bare binary."""

import asyncio
import os
import signal
import sys
from contextlib import asynccontextmanager
from functools import partial

from benchmarks import relay
from benchmarks.claude import bare_agent, bare_command, through_gateway, timed
from benchmarks.figures import alternately, compare
from gateway.testing import Installation, ModelAPI
from tests.support.platforms import Telegram
from tests.support.repositories import repository
from tests.support.telegram_api import TelegramAPI

TURNS = 40


@asynccontextmanager
async def relayed_chat(gateway):
    """A chat with a bot of its own, which the relay serves in this gateway's workspace."""
    async with TelegramAPI() as api:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, relay.__file__, f"{api.url}/bot{api.token}", gateway.root),
            *bare_command(gateway),
            cwd=gateway.workspace,
            env=gateway.env,
            start_new_session=True,
        )
        try:
            yield Telegram(api).dm()
        finally:
            os.killpg(process.pid, signal.SIGKILL)
            await process.wait()


async def warm_turns(name, *, in_repository):
    async with ModelAPI() as model, TelegramAPI() as api, Installation(model) as gateway:
        if in_repository:
            repository(gateway.workspace)
        chat = Telegram(api).install(gateway).dm()
        await gateway.start()
        async with bare_agent(gateway) as turn, relayed_chat(gateway) as relayed:
            ours, floor, bare = await alternately(
                TURNS,
                partial(through_gateway, model, chat),
                partial(through_gateway, model, relayed),
                partial(timed, turn),
            )
    compare(name, ours, bare, "bare")
    compare("  the relay", floor, bare, "bare")


async def measure():
    await warm_turns("warm turn", in_repository=False)
    await warm_turns("warm turn in a repository", in_repository=True)
