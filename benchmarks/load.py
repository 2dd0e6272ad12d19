"""A load of turns whose arrivals keep to the clock, however slow the answers are."""

import asyncio
import random
import time
from typing import NamedTuple

from benchmarks.echo_agent import timed_turn
from gateway.testing import Chat


class Turn(NamedTuple):
    chat: Chat
    text: str
    seconds: float | None  #: From when it was due until its answer. None if none came.


async def turns_at_rate(chats, rate, seconds):
    rng, turns, due = random.Random(1), [], time.monotonic()
    for number in range(rate * seconds):
        due += rng.expovariate(rate)
        await asyncio.sleep(due - time.monotonic())
        turns.append(asyncio.create_task(take_turn(rng.choice(chats), f"t{number}.", due)))
    return await asyncio.gather(*turns)


async def take_turn(chat, text, due):
    try:
        return Turn(chat, text, await timed_turn(chat, text, due))
    except AssertionError:  # The wait for the answer has run out.
        return Turn(chat, text, None)
