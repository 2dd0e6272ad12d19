"""Kill the gateway at random moments while people write to it and the platform misbehaves.

    python -m tests.chaos --kills 500 --chats 20 --seed 1

The seed fixes the kills, the faults and what each person asks for. It cannot fix how they
interleave with the real processes.
"""

import argparse
import asyncio
import itertools
import random
import sys
import time
from collections import Counter
from dataclasses import dataclass, field

from gateway.testing import Installation, ModelAPI, Say, Tool
from gateway_telegram.render import REPEAT_MARK
from tests.support.rooms import Platform, bash, turns
from tests.support.telegram_api import TelegramAPI

LAST_ANSWERS = 180


@dataclass
class Tally:
    kills: int = 0
    faults: int = 0
    messages: int = 0
    tool_calls: int = 0
    marked_repeats: int = 0
    stray_progress_messages: int = 0
    lost: list[str] = field(default_factory=list)
    repeated: list[str] = field(default_factory=list)
    leftovers: list[str] = field(default_factory=list)

    @property
    def clean(self):
        return not (self.lost or self.repeated or self.leftovers)


class Chaos:
    def __init__(self, gateway, platform, chats, seed):
        self.gateway, self.model, self.api = gateway, gateway.model, platform.api
        self.rooms, self.seed = [platform.dm(n) for n in range(chats)], seed
        self.tally, self.over = Tally(), asyncio.Event()
        self.expected, self.commands = [], []
        gateway.agent["allowed_tools"] = ["Bash(sh allowed.sh:*)"]
        gateway.config["sessions"]["max_live"] = chats
        for script in ("allowed.sh", "guarded.sh"):
            (gateway.workspace / script).write_text('echo "$1" >> ran\n')

    async def run(self, kills):
        await self.gateway.start()
        people = [asyncio.create_task(self.converse(room)) for room in self.rooms]
        dice = random.Random(f"{self.seed}/kills")
        for _ in range(kills):
            # A fifth of the kills fall into the start-up, and the rest into the work.
            if dice.random() > 0.2:
                await self.until_polling()
            await asyncio.sleep(dice.uniform(0, 0.8))
            if dice.random() < 0.5:
                self.misbehave(dice)
                await asyncio.sleep(dice.uniform(0, 0.4))
            await self.gateway.kill()
            self.tally.kills += 1
            await self.gateway.start(save=False, wait=False)
        self.over.set()
        _, stuck = await asyncio.wait(people, timeout=LAST_ANSWERS)
        for person in people:
            person.cancel() if person in stuck else person.result()
        await self.gateway.stop()
        return self.count()

    async def until_polling(self):
        seen = len(self.api.calls)
        await self.api.wait_for(lambda: self.api.calls[seen:], 60, "the gateway to call")

    def misbehave(self, dice):
        api = self.api
        self.tally.faults += 1
        dice.choice(
            [
                lambda: api.fail_next("sendMessage", 500),
                lambda: api.fail_next("sendMessage", 429, retry_after=1),
                lambda: api.fail_next("getUpdates", 409),
                lambda: api.drop_next("sendMessage"),
                lambda: api.drop_next("sendMessage", after_effect=True),
                lambda: api.drop_next("getUpdates", after_effect=True),
                lambda: api.delay_next("sendMessage", 2),
                lambda: api.outage(1.5, 502),
            ]
        )()

    async def converse(self, room):
        dice = random.Random(f"{self.seed}/{room.id}")
        for number in itertools.count():
            if self.over.is_set():
                return
            name = f"{room.id}n{number}x"
            kind = dice.choice(["plain", "command", "approval", "reply", "background"])
            texts = self.script(kind, name)
            self.expected += [(room, text) for text in texts]
            self.tally.messages += 1
            room.say(f"cue-{name}")
            if kind == "approval":
                card = await self.patiently(
                    lambda n=name: [m for m in room.shown(n) if m.buttons and not m.silent]
                )
                self.api.press(card[0], "Allow", user_id=room.user)
            for text in texts:
                await self.patiently(lambda text=text: rung(room, text))
            await asyncio.sleep(dice.uniform(0, len(self.rooms) / 2))

    async def patiently(self, probe):
        return await self.api.wait_for(probe, 7200)

    def script(self, kind, name):
        """Script one turn, and return the texts that it owes the chat."""
        steps, texts = [], [f"answer-{name}"]
        if kind in ("command", "approval"):
            steps = [bash(f"sh {'allowed' if kind == 'command' else 'guarded'}.sh {name}")]
            self.commands.append(name)
        elif kind == "reply":
            steps = [Tool("mcp__gateway__reply", {"text": f"aside-{name}"})]
            texts.append(f"aside-{name}")
        elif kind == "background":
            steps = [Tool("Agent", {"description": "errand", "prompt": f"errand-{name}"})]
            # The errand ends only after the turn, so that its report is a turn of its own.
            gate = LateGate(self.model, f"cue-{name}")
            self.model.script(f"errand-{name}", Say(f"found-{name}", 2, 1.0, gate=gate))
            self.model.on_notification(f"found-{name}", Say(f"report-{name}"))
            texts.append(f"report-{name}")
        self.tally.tool_calls += len(steps)
        self.model.script(f"cue-{name}", *steps, Say(f"answer-{name}", chunks=3, delay=0.1))
        return texts

    def count(self):
        tally, record = self.tally, self.gateway.workspace / "ran"
        for room, text in self.expected:
            copies = rung(room, text)
            marked = [copy for copy in copies if REPEAT_MARK in copy.text]
            tally.marked_repeats += min(len(marked), len(copies) - 1) if copies else 0
            tally.lost += [text] * (not copies)
            tally.repeated += [text] * (len(copies) - len(marked) > 1)
        ran = Counter(record.read_text().split() if record.exists() else ())
        tally.lost += [f"command {name}" for name in self.commands if not ran[name]]
        tally.repeated += [f"command {name}" for name, times in ran.items() if times > 1]
        asked = Counter((call.cue, call.position) for call in turns(self.model))
        tally.repeated += [f"request {step}" for step, times in asked.items() if times > 1]
        tally.leftovers = [" ".join(process.cmdline()) for process in self.gateway.processes()]
        shown = [message for room in self.rooms for message in room.shown()]
        tally.stray_progress_messages = sum(1 for m in shown if m.silent and m.buttons)
        return tally


class LateGate:
    """Opens once the model has finished its second reply to a cue."""

    def __init__(self, model, cue):
        self.model, self.cue = model, cue

    async def wait(self):
        await (await self.model.wait_for(self.cue, 2, timeout=7200)).done.wait()


def rung(room, text):
    return [message for message in room.shown(text) if not message.silent]


async def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in (("kills", 500), ("chats", 20), ("seed", 1)):
        parser.add_argument(f"--{name}", type=int, default=default)
    options, started = parser.parse_args(), time.monotonic()
    async with ModelAPI() as model, TelegramAPI() as api, Installation(model) as gateway:
        chaos = Chaos(gateway, Platform("telegram", api, gateway), options.chats, options.seed)
        tally = await chaos.run(options.kills)
        if not tally.clean:
            print(gateway.log[-20_000:])
    for name, value in vars(tally).items():
        print(f"{name.replace('_', ' '):26}{value or 0}")
    print(f"{'minutes':26}{(time.monotonic() - started) / 60:.0f}")
    return 0 if tally.clean else 1


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
