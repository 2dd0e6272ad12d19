"""The gateway on the Telegram stand-in, beside the bare Claude Code binary."""

import asyncio
import itertools
import json
import sys
import time
from contextlib import asynccontextmanager

import psutil

from benchmarks.figures import compare, show
from gateway.testing import Installation, ModelAPI, Say, Stall
from tests.support.platforms import Telegram
from tests.support.telegram_api import TelegramAPI

CHATS, WARM_TURNS, COLD_TURNS, RESTARTS, IDLE_SECONDS = 5, 40, 12, 9, 50
PAUSE = 0.6  # Between turns, so that one's aftermath is not charged to the next.
LIBRARIES = (
    "import aiohttp, click, markdown_it, pluggy, psutil, pydantic_settings, sqlite3, telegram"
)

_serial = itertools.count()


def script(model, *before, **options):
    number = next(_serial)
    model.script(f"cue-{number:04}", *before, Say(f"answer-{number:04} and so on", **options))
    return f"cue-{number:04}", f"answer-{number:04}"


async def through_gateway(model, chat):
    cue, answer = script(model)
    await asyncio.sleep(PAUSE)
    started = time.monotonic()
    chat.say(cue)
    return (await chat.sees(answer)).at - started


@asynccontextmanager
async def bare_agent(gateway):
    flags = "-p --verbose --input-format stream-json --output-format stream-json"
    agent = await asyncio.create_subprocess_exec(
        *gateway.agent["command"],
        *flags.split(),
        "--include-partial-messages",
        cwd=gateway.workspace,
        env=gateway.env,
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        limit=2**24,
    )

    async def turn():
        cue, _ = script(gateway.model)
        message = {"type": "user", "message": {"role": "user", "content": cue}}
        agent.stdin.write(json.dumps(message).encode() + b"\n")
        while json.loads(await agent.stdout.readline())["type"] != "result":
            pass

    try:
        yield turn
    finally:
        agent.kill()
        await agent.communicate()


async def timed(work):
    await asyncio.sleep(PAUSE)
    started = time.monotonic()
    await work()
    return time.monotonic() - started


async def cold(gateway, chats):
    ours, bare = [], []
    for chat in chats:
        ours.append(await through_gateway(gateway.model, chat))
        await asyncio.sleep(PAUSE)
        started = time.monotonic()
        async with bare_agent(gateway) as turn:
            await turn()
            bare.append(time.monotonic() - started)
    return ours, bare


async def warm(gateway, chat):
    ours, bare = [], []
    async with bare_agent(gateway) as turn:
        await turn()
        for _ in range(WARM_TURNS):
            ours.append(await through_gateway(gateway.model, chat))
            bare.append(await timed(turn))
    compare("warm turn", ours, bare, "bare")


async def first_words(model, platform, chat):
    delays = []
    for thinking in (0, 0.3, 0.6, 2, 4):
        await asyncio.sleep(3.5)
        hold = asyncio.Event()
        cue, answer = script(model, Stall(thinking), chunks=2, hold=hold)
        chat.say(cue)
        shown = await chat.until(lambda: [m for m in chat.shown("answer") if m.silent], "words")
        delays.append(
            platform.details(chat, shown[0].id).visible_at - model.calls_for(cue)[0].first_chunk
        )
        hold.set()
        await chat.sees(answer)
    show("first streamed words, slowest of 5", f"{max(delays):.2f} s")


async def footprint(gateway):
    status = await gateway.call("status")
    ours = [psutil.Process(status[key]) for key in ("pid", "host_pid")]
    agents = [session["pid"] for session in status["sessions"] if session["pid"]]
    memory = [process.memory_full_info() for process in ours]
    sizes = [getattr(info, "pss", info.uss) / 1e6 for info in memory]
    show(f"memory (PSS), {len(agents)} live chats", f"{sum(sizes):.1f} MB  (host {sizes[1]:.1f})")
    show("processes besides these two and the agents", len(gateway.processes()) - 2 - len(agents))

    await asyncio.sleep(2)
    before = sum(sum(process.cpu_times()[:2]) for process in ours)
    await asyncio.sleep(IDLE_SECONDS)
    used = sum(sum(process.cpu_times()[:2]) for process in ours) - before
    show(f"idle CPU over {IDLE_SECONDS} s", f"{used / IDLE_SECONDS:.2%} of a core")


async def restarts(gateway, chat):
    async def bare_import():
        await (await asyncio.create_subprocess_exec(sys.executable, "-c", LIBRARIES)).wait()

    ours, bare = [], []
    for _ in range(RESTARTS):
        cue, answer = script(gateway.model, gate=(gate := asyncio.Event()))
        chat.say(cue)
        call = await gateway.model.wait_for(cue)
        await gateway.kill()
        gate.set()
        await call.done.wait()
        bare.append(await timed(bare_import))
        started = time.monotonic()
        await gateway.start(save=False, wait=False)
        ours.append((await chat.sees(answer)).at - started)
        await asyncio.sleep(PAUSE)
    compare("start to a held answer", ours, bare, "bare import")


async def measure():
    async with ModelAPI() as model, TelegramAPI() as api, Installation(model) as gateway:
        platform = Telegram(api).install(gateway)
        chats = [platform.dm(person) for person in range(COLD_TURNS)]
        await gateway.start()
        ours, bare = await cold(gateway, chats[:CHATS])
        await warm(gateway, chats[0])
        await first_words(model, platform, chats[0])
        await footprint(gateway)
        more_ours, more_bare = await cold(gateway, chats[CHATS:])
        compare("first reply in a new chat", ours + more_ours, bare + more_bare, "bare")
        await restarts(gateway, chats[0])
