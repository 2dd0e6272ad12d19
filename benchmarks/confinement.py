"""A gateway whose Claude Code is confined, beside one whose Claude Code is not."""

import asyncio
import subprocess
import time
from contextlib import AsyncExitStack
from statistics import median

import psutil

from benchmarks.claude import through_gateway
from benchmarks.figures import compare, show
from gateway.testing import Installation, ModelAPI, eventually
from tests.support.confinement import confine, require_runtime, sandboxes
from tests.support.platforms import Telegram
from tests.support.telegram_api import TelegramAPI

FIRST_STARTS, WARM_TURNS = 9, 40


async def started(stack, model, *, confined):
    api = await stack.enter_async_context(TelegramAPI())
    gateway = await stack.enter_async_context(Installation(model))
    chat = Telegram(api).install(gateway).dm(0)
    if confined:
        confine(gateway)
        gateway.agent["permissions"] = "ask"  # Like the other, which root could not bypass.
    await gateway.start()
    return gateway, chat


async def alternately(pair, rounds):
    times = [], []
    for _ in range(rounds):
        for (gateway, chat), samples in zip(pair, times, strict=True):
            samples.append(await through_gateway(gateway.model, chat))
    return times


async def end_agents(pair):
    """Return how long the sandbox outlived its agent."""
    for gateway, _ in reversed(pair):
        await gateway.call("sessions.delete", session=(await gateway.session(state="idle"))["id"])
    began, (runtime,) = time.monotonic(), sandboxes(gateway)
    await eventually(lambda: not runtime.is_running(), "the idle sandbox to end")
    return time.monotonic() - began


async def first_starts(pair):
    confined, plain, ends = [], [], []
    for _ in range(FIRST_STARTS):
        ours, theirs = await alternately(pair, 1)
        confined += ours
        plain += theirs
        ends.append(await end_agents(pair))
    ours, theirs = median(confined), median(plain)
    show("added to a folder's first start", f"{ours - theirs:.2f} s  ({ours:.2f}; {theirs:.2f})")
    show(f"an idle sandbox ends, slowest of {FIRST_STARTS}", f"{max(ends):.1f} s")
    show("processes besides gateway and host then", len(pair[0][0].processes()) - 2)


async def memory(gateway, when):
    (runtime,) = sandboxes(gateway)
    agent = psutil.Process((await gateway.session(state="idle"))["pid"])
    ours = {runtime, *runtime.children(recursive=True)} - {agent, *agent.children(recursive=True)}
    sizes = {process: process.memory_full_info().pss / 1e6 for process in ours}
    parts = f"{len(ours)} processes; the runtime {sizes[runtime]:.1f}"
    show(f"PSS less the agent, {when}", f"{sum(sizes.values()):.1f} MB  ({parts})")


async def measure():
    require_runtime()
    async with ModelAPI() as model, AsyncExitStack() as stack:
        pair = [await started(stack, model, confined=confined) for confined in (True, False)]
        await first_starts(pair)
        await alternately(pair, 1)
        await memory(pair[0][0], "after the first turn")
        compare("warm turn", *await alternately(pair, WARM_TURNS), "unconfined")
        await memory(pair[0][0], "after the warm turns")

        await end_agents(pair)
        for gateway, _ in pair:
            (gateway.workspace / "README").write_text("A project.\n")
            init = ["git", "init", "-q", gateway.workspace]
            await asyncio.to_thread(subprocess.run, init, env=gateway.env, check=True)
        await alternately(pair, 1)
        compare("warm turn in a repository", *await alternately(pair, WARM_TURNS), "unconfined")
