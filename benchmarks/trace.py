"""What one warm turn runs through: `python -m benchmarks.trace [--python PYTHON] [--turns N]`.

A turn lasts from the message's arrival until the session is idle again. The agent is the real
Claude Code, on the scripted model, and the chat is on the Telegram stand-in.
`--python` traces the gateway of another installation.
"""

import argparse
import asyncio
import json
import shutil
import sys
import textwrap
from collections import Counter
from functools import partial
from pathlib import Path
from statistics import median_low

from gateway.testing import Installation, ModelAPI, Say, eventually
from tests.support.telegram_api import TelegramAPI

WARM_UP = 3
REST = 1.0  # Between turns, so that no answer waits for Telegram's flood limit.
COUNTED = {
    "files": "source files, as modules",
    "classes": "classes",
    "visits": "visits to the store",
    "requests": "requests to the host",
    "replies": "replies from the host",
}


def is_shown(api, text):
    return any(text in message.text for message in api.messages(api.dm(), from_bot=True))


async def trace(python, turns):
    async with (
        ModelAPI("unscripted") as model,
        Installation(model) as gateway,
        TelegramAPI() as api,
    ):
        site, log = gateway.root / "tracer", gateway.root / "trace.jsonl"
        site.mkdir()
        log.touch()
        shutil.copy(Path(__file__).with_name("trace_hook.py"), site / "sitecustomize.py")
        gateway.command = [python, "-m", "gateway"]
        gateway.env |= {"PYTHONPATH": str(site), "TRACE_FILE": str(log)}
        channel = {"token": api.token, "api_url": api.url, "allow_users": [api.user_id]}
        gateway.config["channels"] = {"telegram": channel}
        await gateway.start()
        for number in range(WARM_UP + turns):
            model.script(f"cue-{number:04}", Say(f"answer-{number:04}"))
            await asyncio.sleep(REST)
            api.user_says(api.dm(), f"cue-{number:04}")
            # Asking the gateway whether it is idle would itself be traced.
            await eventually(lambda n=number: log.read_text().count("\n") > n, "the turn's trace")
            await eventually(partial(is_shown, api, f"answer-{number:04}"), "the answer")
        return [json.loads(line) for line in log.read_text().splitlines()[WARM_UP:]]


def report(turns):
    """Each median, with the entries of a turn that has just that many."""
    print(f"Medians of {len(turns)} warm turns")
    for key, title in COUNTED.items():
        counts = [len(turn[key]) for turn in turns]
        entries = turns[counts.index(median_low(counts))][key]
        print(f"\n{len(entries)} {title} (from {min(counts)} to {max(counts)})")
        if key == "visits":
            print(*(f"  {visit}" for visit in entries), sep="\n")
        else:
            tally = (name if n == 1 else f"{name}×{n}" for name, n in Counter(entries).items())
            print(textwrap.indent(textwrap.fill(" ".join(tally), 98), "  "))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=sys.executable, help="one with a gateway installed")
    parser.add_argument("--turns", type=int, default=9)
    arguments = parser.parse_args()
    if arguments.turns < 1:
        parser.error("--turns must be at least 1")
    report(asyncio.run(trace(str(Path(arguments.python).absolute()), arguments.turns)))
