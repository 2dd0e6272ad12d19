"""Thousands of live sessions under a steady load, with an audit of every message.

`python -m benchmarks.fleet [--sessions N] [--rate N] [--seconds N]`
"""

import argparse
import asyncio
import time
from collections import Counter
from contextlib import asynccontextmanager

import psutil

from benchmarks import echo_agent
from benchmarks.figures import cpu_seconds, percentile, show
from benchmarks.load import turns_at_rate
from gateway.testing import Installation, ModelAPI, eventually

SESSIONS, RATE, SECONDS = 2000, 100, 60
OPENED_AT_ONCE, IDLE_SECONDS = 20, 10


@asynccontextmanager
async def serving(gateway):
    """Decide where the agents run, and start the gateway. Yields the processes of the hosts."""

    async def host_pid():
        return (await gateway.call("status"))["host_pid"]

    await gateway.start()
    yield [psutil.Process(await eventually(host_pid, "the host"))]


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


async def measure(sessions=SESSIONS, rate=RATE, seconds=SECONDS):
    async with ModelAPI() as model, Installation(model) as gateway:
        echo_agent.install(gateway)
        gateway.config["sessions"]["max_live"] = sessions
        chats = [gateway.chat(str(number)) for number in range(1, sessions + 1)]
        async with serving(gateway) as hosts:
            groups = [psutil.Process((await gateway.call("status"))["pid"])], hosts
            await open_sessions(chats[:1])  # The first turn loads what all sessions share.
            empty = [resident(group) for group in groups]
            _, _, opening = await costs(groups, open_sessions(chats[1:]))
            load = turns_at_rate(chats, rate, seconds)
            turns, elapsed, loaded = await costs(groups, load)
            _, rest, idle = await costs(groups, asyncio.sleep(IDLE_SECONDS))
            full = [resident(group) for group in groups]
            live = await live_agents(gateway)

        show("live agents, hosts", f"{live}, {len(hosts)}")
        exact = audit(chats, turns)
        times = [turn.seconds for turn in turns if turn.seconds is not None]
        show("turns a second", f"{len(times) / elapsed:.0f}")
        for name, share in (("median", 0.5), ("p90", 0.9), ("p99", 0.99), ("slowest", 1)):
            show(f"turn, {name}", f"{percentile(times, share) * 1000:.1f} ms")
        for side, name in enumerate(("gateway", "hosts")):
            each = (full[side] - empty[side]) / (sessions - 1)
            show(f"{name}: CPU for each turn", f"{loaded[side] / len(turns) * 1000:.2f} ms")
            show(f"{name}: CPU to open a session", f"{opening[side] / (sessions - 1) * 1e3:.1f} ms")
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
    arguments = parser.parse_args()
    if arguments.sessions < 2 or min(arguments.rate, arguments.seconds) < 1:
        parser.error("--sessions must be at least 2, and --rate and --seconds at least 1")
    asyncio.run(measure(**vars(arguments)))
