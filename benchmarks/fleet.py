"""Thousands of live sessions under a steady load, with an audit of every message.

`python -m benchmarks.fleet [--sessions N] [--rate N] [--seconds N] [--machines N] [--link LINK]`
"""

import argparse
import asyncio
import math
import time
from collections import Counter
from contextlib import AsyncExitStack, asynccontextmanager, redirect_stdout

import psutil

from benchmarks import echo_agent
from benchmarks.figures import cpu_seconds, percentile, show
from benchmarks.load import turns_at_rate
from gateway.testing import Installation, ModelAPI
from tests.support.machines import LINKS, Machines

SESSIONS, RATE, SECONDS, MACHINES, LINK = 2000, 100, 60, 10, "nats"
OPENED_AT_ONCE, IDLE_SECONDS = 20, 10


@asynccontextmanager
async def placed(gateway, sessions, machines, link):
    """Decide where the agents run. Yields a function that finds the processes which carry them."""
    if not machines:
        gateway.config["sessions"]["max_live"] = sessions
        yield lambda: {"hosts": hosts_among(gateway.processes())}
        return
    (workspace := gateway.root / "on-every-machine").mkdir()
    gateway.config["agents"]["main"] |= {"machine": "fleet", "workspace": str(workspace)}
    settings = {"labels": ["fleet"], "max_live": math.ceil(sessions / machines)}
    async with AsyncExitStack() as stack:
        stack.enter_context(redirect_stdout(None))  # `Machines` prints each one's log at its end.
        fleet = await stack.enter_async_context(Machines(gateway))
        others = [await fleet.add(f"m{n}", link, start=False, **settings) for n in range(machines)]
        for machine in others:
            machine.bypass_relay()  # It would add to a turn.
            await machine.start()
        yield lambda: {
            "hosts": hosts_among(p for machine in others for p in machine.processes()),
            "bridges": [bridge for machine in others for bridge in machine.bridges()],
        }


def hosts_among(processes):
    return [process for process in processes if "gateway.host" in process.cmdline()]


async def open_sessions(chats):
    for first in range(0, len(chats), OPENED_AT_ONCE):
        batch = chats[first : first + OPENED_AT_ONCE]
        await asyncio.gather(*(echo_agent.timed_turn(chat, "hello") for chat in batch))


async def live_agents(gateway):
    return sum(1 for session in (await gateway.call("status"))["sessions"] if session["pid"])


async def costs(groups, work):
    """What `work` returns, how long it took, and the CPU seconds that each group used meanwhile."""
    before, began = [cpu_seconds(group) for group in groups], time.monotonic()
    result = await work
    used = [cpu_seconds(group) - earlier for group, earlier in zip(groups, before, strict=True)]
    return result, time.monotonic() - began, used


def audit(chats, turns):
    """Each message is to have exactly one answer, in its own chat, and nothing else may ring."""
    wanted = Counter((chat.id, "echo hello") for chat in chats)
    wanted.update((turn.chat.id, f"echo {turn.text}") for turn in turns)
    got = Counter((chat.id, m.text) for chat in chats for m in chat.messages if not m.silent)
    repeated = sum(count for answer, count in (got - wanted).items() if answer in wanted)
    lost, other = (wanted - got).total(), (got - wanted).total() - repeated
    show("sent, lost, repeated, other messages", f"{wanted.total()}, {lost}, {repeated}, {other}")
    return got == wanted


def resident(processes):
    return sum(process.memory_info().rss for process in processes)


async def measure(sessions=SESSIONS, rate=RATE, seconds=SECONDS, machines=MACHINES, link=LINK):
    async with ModelAPI() as model, Installation(model) as gateway:
        echo_agent.install(gateway)
        chats = [gateway.chat(str(number)) for number in range(1, sessions + 1)]
        async with placed(gateway, sessions, machines, link) as carriers:
            await gateway.start()
            first = max(machines, 1)  # These start each host, and load what all sessions share.
            await open_sessions(chats[:first])
            named = {
                "gateway": [psutil.Process((await gateway.call("status"))["pid"])]
            } | carriers()
            groups, opened = list(named.values()), sessions - first
            empty = [resident(group) for group in groups]
            _, _, opening = await costs(groups, open_sessions(chats[first:]))
            load = turns_at_rate(chats, rate, seconds)
            turns, elapsed, loaded = await costs(groups, load)
            _, rest, idle = await costs(groups, asyncio.sleep(IDLE_SECONDS))
            full = [resident(group) for group in groups]
            live = await live_agents(gateway)
            await gateway.kill()  # Otherwise it would tell the chats of their machines' end.

        show("live agents, hosts", f"{live}, {len(named['hosts'])}")
        exact = audit(chats, turns)
        times = [turn.seconds or math.inf for turn in turns]  # The audit counts late answers too.
        show("turns a second", f"{sum(map(math.isfinite, times)) / elapsed:.0f}")
        for name, share in (("median", 0.5), ("p90", 0.9), ("p99", 0.99), ("slowest", 1)):
            show(f"turn, {name}", f"{percentile(times, share) * 1000:.1f} ms")
        for side, name in enumerate(named):
            each = (full[side] - empty[side]) / opened
            show(f"{name}: CPU for each turn", f"{loaded[side] / len(turns) * 1000:.2f} ms")
            show(f"{name}: CPU to open a session", f"{opening[side] / opened * 1e3:.1f} ms")
            show(f"{name}: CPU when idle", f"{idle[side] / rest:.1%} of a core")
            show(
                f"{name}: RSS for each session", f"{each / 1e3:.0f} kB  ({full[side] / 1e6:.0f} MB)"
            )
        if not exact or live != sessions:
            raise SystemExit(f"The audit failed. The gateway's log ends:\n{gateway.log[-4000:]}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=SESSIONS)
    parser.add_argument("--rate", type=int, default=RATE, help="turns a second")
    parser.add_argument("--seconds", type=int, default=SECONDS)
    parser.add_argument("--machines", type=int, default=MACHINES, help="0 is the gateway's own")
    parser.add_argument("--link", choices=LINKS, default=LINK)
    arguments = parser.parse_args()
    if min(arguments.rate, arguments.seconds) < 1:
        parser.error("--rate and --seconds must be at least 1")
    if arguments.machines < 0 or arguments.sessions <= max(arguments.machines, 1):
        parser.error("--machines must be 0 or more, and --sessions more than that and than 1")
    asyncio.run(measure(**vars(arguments)))
