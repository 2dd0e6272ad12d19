"""Turns and start-up with a hundred thousand stored messages, and with a million."""

import asyncio
import random
import sqlite3
import time
from contextlib import AsyncExitStack, closing

from benchmarks import echo_agent
from benchmarks.figures import compare
from gateway.testing import Installation, ModelAPI

SIZES, SESSIONS, ROUNDS, TURNS = (100_000, 1_000_000), 200, 9, 40


def fill(path, messages):
    """History, and the inbox and outbox rows that it would have left, in the live chat too."""
    rng, now = random.Random(1), time.time()
    words = [f"word{number}" for number in range(20_000)]
    with closing(sqlite3.connect(path)) as db, db:
        ids = [row[0] for row in db.execute("SELECT id FROM sessions")]
        for number in range(SESSIONS * messages // SIZES[0]):
            ids.append(f"{number:010x}")
            db.execute(
                "INSERT INTO sessions (id, channel, chat, agent, agent_chosen, title,"
                " title_by_user, created_at, updated_at)"
                " VALUES (?, 'test', '1', 'main', 0, 'old', 0, 0, 0)",
                ids[-1:],
            )
        db.executemany(
            "INSERT INTO history (session, role, text, at) VALUES (?, 'user', ?, 0)",
            ((rng.choice(ids), " ".join(rng.choices(words, k=20))) for _ in range(messages)),
        )
        keys = [(f"{rng.getrandbits(128):032x}", now) for _ in range(messages // 2)]
        db.executemany(
            "INSERT INTO inbox (key, channel, chat, kind, body, state, created_at)"
            " VALUES (?, 'test', '1', 'message', '{}', 'settled', ?)",
            keys,
        )
        db.executemany(
            "INSERT INTO outbox (key, channel, chat, letter, state, created_at)"
            " VALUES (?, 'test', '1', '{}', 'sent', ?)",
            keys,
        )


async def measure():
    async with AsyncExitStack() as stack:
        model, gateways = await stack.enter_async_context(ModelAPI()), []
        for size in SIZES:
            gateways.append(gateway := await stack.enter_async_context(Installation(model)))
            echo_agent.install(gateway)
            await gateway.start()
            await echo_agent.timed_turn(gateway.chat(), "hello")
            await gateway.kill()
            await asyncio.to_thread(fill, gateway.state_dir / "gateway.db", size)

        starts, turns = ([], []), ([], [])
        for round_number in range(ROUNDS):
            for side, gateway in enumerate(gateways):
                await gateway.start(wait=False)
                starts[side].append(
                    await echo_agent.timed_turn(gateway.chat(), f"s{round_number}.")
                )
                for number in range(TURNS):
                    await asyncio.sleep(0.02)
                    text = f"t{round_number}-{number}."
                    turns[side].append(await echo_agent.timed_turn(gateway.chat(), text))
                await gateway.kill()
        compare("turn, with a million messages", turns[1], turns[0], "with a tenth")
        compare("start to first answer, with a million", starts[1], starts[0], "with a tenth")
