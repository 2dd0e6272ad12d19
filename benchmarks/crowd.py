"""500 live chats, at 100 turns a second."""

import asyncio
import time

import psutil

from benchmarks import echo_agent
from benchmarks.figures import cpu_seconds, percentile, show
from benchmarks.load import turns_at_rate
from gateway.testing import Installation, ModelAPI

CHATS, RATE, SECONDS = 500, 100, 30


async def bare_turns(count):
    pipe = asyncio.subprocess.PIPE
    agent, samples = await asyncio.create_subprocess_exec("cat", stdin=pipe, stdout=pipe), []
    for _ in range(count):
        started = time.monotonic()
        agent.stdin.write(b"turn\n")
        await agent.stdout.readline()
        samples.append(time.monotonic() - started)
    agent.stdin.close()
    await agent.wait()
    return samples


async def measure():
    async with ModelAPI() as model, Installation(model) as gateway:
        chats = await echo_agent.start_with_live_chats(gateway, CHATS)
        status = await gateway.call("status")
        processes = [psutil.Process(status[key]) for key in ("pid", "host_pid")]
        used, started = cpu_seconds(processes), time.monotonic()
        turns = await turns_at_rate(chats, RATE, SECONDS)
        used, elapsed = cpu_seconds(processes) - used, time.monotonic() - started

        bare = percentile(await bare_turns(500), 0.5)
        added = [turn.seconds - bare for turn in turns if turn.seconds is not None]
        answers = sum(m.text.startswith("echo t") for chat in chats for m in chat.messages)
        show("live agents", sum(1 for session in status["sessions"] if session["pid"]))
        show("turns a second", f"{len(added) / elapsed:.0f}")
        show(
            "sent, lost, repeated",
            f"{len(turns)}, {len(turns) - len(added)}, {answers - len(added)}",
        )
        for name, share in (("median", 0.5), ("p99", 0.99)):
            show(f"added latency, {name}", f"{percentile(added, share) * 1000:.1f} ms")
        show("CPU of gateway and host, for each turn", f"{used / len(turns) * 1000:.1f} ms")
