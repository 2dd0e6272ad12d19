"""A turn with ten times the tool calls, and one among ten times the live sessions."""

import asyncio
import itertools
from contextlib import AsyncExitStack
from functools import partial

import psutil

from benchmarks import echo_agent
from benchmarks.claude import through_gateway
from benchmarks.figures import alternately, compare, cpu_seconds
from gateway.testing import Installation, ModelAPI, Tool

CALLS, CALL_ROUNDS = (100, 10), 7
SESSIONS, SESSION_ROUNDS = (500, 50), 300

_serial = itertools.count()


async def tool_calls(model):
    """Only the CPU of gateway and host counts: the agent slows as its conversation grows."""
    async with Installation(model) as gateway:
        chat = gateway.chat()
        for number in range(max(CALLS)):
            (gateway.workspace / f"{number}.txt").write_text("A line.\n")
        await gateway.start()
        status = await gateway.call("status")
        processes = [psutil.Process(status[key]) for key in ("pid", "host_pid")]

        async def turn(calls):
            chat.say("/new")
            await through_gateway(model, chat)
            paths = (str(gateway.workspace / f"{number}.txt") for number in range(calls))
            before = cpu_seconds(processes)
            await through_gateway(model, chat, *(Tool("Read", {"file_path": p}) for p in paths))
            return cpu_seconds(processes) - before

        many, few = await alternately(CALL_ROUNDS, *(partial(turn, calls) for calls in CALLS))
    compare(f"CPU for a turn with {CALLS[0]} tool calls", many, few, f"with {CALLS[1]}")


async def live_sessions(model):
    async def turn(chat):
        await asyncio.sleep(0.02)
        return await echo_agent.timed_turn(chat, f"t{next(_serial)}.")

    async with AsyncExitStack() as stack:
        turns = []
        for count in SESSIONS:
            gateway = await stack.enter_async_context(Installation(model))
            chats = await echo_agent.start_with_live_chats(gateway, count)
            turns.append(partial(turn, chats[0]))
        many, few = await alternately(SESSION_ROUNDS, *turns)
    compare(f"a turn among {SESSIONS[0]} live sessions", many, few, f"among {SESSIONS[1]}")


async def measure():
    async with ModelAPI() as model:
        await tool_calls(model)
        await live_sessions(model)
