"""Starts, first words and memory on the Telegram stand-in, beside the bare Claude Code binary."""

import asyncio
import sys
import time
from functools import partial

import psutil

from benchmarks.claude import PAUSE, bare_agent, script, through_gateway, timed
from benchmarks.figures import compare, show
from gateway.testing import Installation, ModelAPI, Stall, eventually
from tests.support.platforms import Telegram
from tests.support.telegram_api import TelegramAPI

CHATS, TURNS, COLD_TURNS, RESTARTS, IDLE_SECONDS = 5, 40, 21, 9, 50
TYPING = 2.0  # How long a person takes to write, after /new.
#: The gateway keeps python-telegram-bot from loading these three, and so must its baseline.
LIBRARIES = (
    "import sys; sys.modules.update(cryptography=None, pygments=None, rich=None); "
    "import aiohttp, click, markdown_it, pluggy, psutil, pydantic, sqlite3, telegram"
)


async def bare_cold_turn(gateway):
    await asyncio.sleep(PAUSE)
    started = time.monotonic()
    async with bare_agent(gateway) as turn:
        await turn()
        return time.monotonic() - started


async def cold(gateway, chats):
    ours, bare = [], []
    for chat in chats:
        ours.append(await through_gateway(gateway.model, chat))
        bare.append(await bare_cold_turn(gateway))
    return ours, bare


async def after_new(gateway, chats):
    ours, bare = [], []
    for chat in chats:
        chat.say("/new")
        await asyncio.sleep(TYPING - PAUSE)
        ours.append(await through_gateway(gateway.model, chat))
        bare.append(await bare_cold_turn(gateway))
    compare(f"first reply {TYPING:g} s after /new", ours, bare, "bare")


def showing(api, chat, text):
    """The draft or the message that has these words."""
    return next((m for m in (api.draft(chat), *api.messages(chat)) if m and text in m.text), None)


async def first_words(model, platform, chat, where):
    delays = []
    for thinking in (0, 0.3, 0.6, 2, 4):
        await asyncio.sleep(3.5)
        hold = asyncio.Event()
        cue, answer = script(model, Stall(thinking), chunks=2, hold=hold)
        chat.say(cue)
        shown = await eventually(partial(showing, platform.api, int(chat.id), answer), "words")
        delays.append(shown.visible_at - model.calls_for(cue)[0].first_chunk)
        hold.set()
        await chat.sees(answer)
    show(f"first words {where}, slowest of 5", f"{max(delays):.2f} s")


async def footprint(gateway):
    status = await gateway.call("status")
    ours = [psutil.Process(status[key]) for key in ("pid", "host_pid")]
    agents = [session["pid"] for session in status["sessions"] if session["pid"]]
    memory = [process.memory_full_info() for process in ours]
    sizes = [getattr(info, "pss", info.uss) / 2**20 for info in memory]
    show(f"memory (PSS), {len(agents)} live chats", f"{sum(sizes):.1f} MiB  (host {sizes[1]:.1f})")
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
        gateway.config["sessions"]["max_live"] = 2 * COLD_TURNS  # So that none is evicted.
        await gateway.start()
        ours, bare = await cold(gateway, chats[:CHATS])
        for _ in range(TURNS):
            await through_gateway(model, chats[0])
            await asyncio.sleep(PAUSE)
        await footprint(gateway)
        await first_words(model, platform, chats[0], "in a draft")
        await first_words(model, platform, platform.group(), "in a group")
        more_ours, more_bare = await cold(gateway, chats[CHATS:])
        compare("first reply in a new chat", ours + more_ours, bare + more_bare, "bare")
        await after_new(gateway, chats)
        await restarts(gateway, chats[0])
