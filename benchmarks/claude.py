"""One turn of Claude Code on the scripted model, timed: in a chat, or with the bare binary."""

import asyncio
import itertools
import json
import time
from contextlib import asynccontextmanager

from gateway.testing import Say

PAUSE = 0.6  # Between turns, so that one's aftermath is not charged to the next.
_FLAGS = (
    "-p --verbose --input-format stream-json --output-format stream-json --include-partial-messages"
)

_serial = itertools.count()


def script(model, *before, **options):
    number = next(_serial)
    model.script(
        f"cue-{number:04}", *before, Say(f"answer-{number:04} and so on and on", **options)
    )
    return f"cue-{number:04}", f"answer-{number:04}"


async def through_gateway(model, chat, *before):
    cue, answer = script(model, *before)
    await asyncio.sleep(PAUSE)
    started = time.monotonic()
    chat.say(cue)
    return (await chat.sees(answer)).at - started


def bare_command(gateway):
    return [*gateway.agent["command"], *_FLAGS.split()]


@asynccontextmanager
async def bare_agent(gateway):
    agent = await asyncio.create_subprocess_exec(
        *bare_command(gateway),
        cwd=gateway.workspace,
        env=gateway.env,
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        limit=2**24,
    )

    async def turn(*before):
        cue, _ = script(gateway.model, *before)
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
