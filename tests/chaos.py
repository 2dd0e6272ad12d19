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

from gateway.testing import Installation, ModelAPI, Say, Tool, eventually
from gateway_telegram.render import REPEAT_MARK
from tests.support.platforms import Telegram
from tests.support.scripts import agent_calls, bash
from tests.support.telegram_api import TelegramAPI

RUN_TIMEOUT = 7200  # An answer may take as long as the kills go on.
LAST_ANSWERS_TIMEOUT = 180  # For the answers that are still owed after the last kill.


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
        self.gateway, self.model = gateway, gateway.model
        self.platform, self.api = platform, platform.api
        self.chats, self.seed = [platform.dm(n) for n in range(chats)], seed
        self.tally, self.over = Tally(), asyncio.Event()
        self.expected, self.commands = [], []
        gateway.agent["allowed_tools"] = ["Bash(sh allowed.sh:*)"]
        gateway.config["sessions"]["max_live"] = chats
        for script in ("allowed.sh", "guarded.sh"):
            (gateway.workspace / script).write_text('echo "$1" >> ran\n')

    async def run(self, kills):
        await self.gateway.start()
        people = [asyncio.create_task(self.converse(chat)) for chat in self.chats]
        rng = random.Random(f"{self.seed}/kills")
        for _ in range(kills):
            # A fifth of the kills fall into the start-up, and the rest into the work.
            if rng.random() > 0.2:
                await self.next_call()
            await asyncio.sleep(rng.uniform(0, 0.8))
            if rng.random() < 0.5:
                self.misbehave(rng)
                await asyncio.sleep(rng.uniform(0, 0.4))
            await self.gateway.kill()
            self.tally.kills += 1
            await self.gateway.start(save=False, wait=False)
        self.over.set()
        _, stuck = await asyncio.wait(people, timeout=LAST_ANSWERS_TIMEOUT)
        for person in people:
            person.cancel() if person in stuck else person.result()
        await self.gateway.stop()
        return self.count()

    async def next_call(self):
        seen = len(self.api.calls)
        await eventually(lambda: self.api.calls[seen:], "a call", changed=self.api.changed)

    def misbehave(self, rng):
        api = self.api
        self.tally.faults += 1
        rng.choice(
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

    async def converse(self, chat):
        rng = random.Random(f"{self.seed}/{chat.id}")
        for number in itertools.count():
            if self.over.is_set():
                return
            name = f"{chat.id}n{number}x"
            kind = rng.choice(["plain", "command", "approval", "reply", "background"])
            texts = self.script(kind, name)
            self.expected += [(chat, text) for text in texts]
            self.tally.messages += 1
            chat.say(f"cue-{name}")
            if kind == "approval":
                card = await chat.offered("Allow", about=name, timeout=RUN_TIMEOUT)
                # `chat.press` would wait for a toast, which a killed gateway may never send.
                self.platform.press(chat.id, chat.user, card, "Allow")
            for text in texts:
                await chat.sees(text, timeout=RUN_TIMEOUT)
            await asyncio.sleep(rng.uniform(0, len(self.chats) / 2))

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
            steps = [Tool("Agent", {"description": "task", "prompt": f"task-{name}"})]
            # The task ends only after the turn, so that its report is a turn of its own.
            gate = AfterSecondReply(self.model, f"cue-{name}")
            self.model.script(f"task-{name}", Say(f"found-{name}", 2, 1.0, gate=gate))
            self.model.on_notification(f"found-{name}", Say(f"report-{name}"))
            texts.append(f"report-{name}")
        self.tally.tool_calls += len(steps)
        self.model.script(f"cue-{name}", *steps, Say(f"answer-{name}", chunks=3, delay=0.1))
        return texts

    def count(self):
        tally, record = self.tally, self.gateway.workspace / "ran"
        for chat, text in self.expected:
            copies = copies_of(chat, text)
            marked = [copy for copy in copies if REPEAT_MARK in copy.text]
            tally.marked_repeats += min(len(marked), len(copies) - 1) if copies else 0
            tally.lost += [text] * (not copies)
            tally.repeated += [text] * (len(copies) - len(marked) > 1)
        ran = Counter(record.read_text().split() if record.exists() else ())
        tally.lost += [f"command {name}" for name in self.commands if not ran[name]]
        tally.repeated += [f"command {name}" for name, times in ran.items() if times > 1]
        asked = Counter((call.cue, call.position) for call in agent_calls(self.model))
        tally.repeated += [f"request {step}" for step, times in asked.items() if times > 1]
        tally.leftovers = [" ".join(process.cmdline()) for process in self.gateway.processes()]
        shown = [message for chat in self.chats for message in chat.messages]
        tally.stray_progress_messages = sum(1 for m in shown if m.silent and m.buttons)
        return tally


class AfterSecondReply:
    """A step's gate, which opens once the model has finished its second reply to a cue."""

    def __init__(self, model, cue):
        self.model, self.cue = model, cue

    async def wait(self):
        await (await self.model.wait_for(self.cue, 2, timeout=RUN_TIMEOUT)).done.wait()


def copies_of(chat, text):
    """The messages that delivered `text`. A progress message that showed it does not count."""
    return [message for message in chat.shown(text) if not message.silent]


async def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in (("kills", 500), ("chats", 20), ("seed", 1)):
        parser.add_argument(f"--{name}", type=int, default=default)
    options, started = parser.parse_args(), time.monotonic()
    async with ModelAPI() as model, TelegramAPI() as api, Installation(model) as gateway:
        chaos = Chaos(gateway, Telegram(api).install(gateway), options.chats, options.seed)
        tally = await chaos.run(options.kills)
        if not tally.clean:
            print(gateway.log[-20_000:])
    for name, value in vars(tally).items():
        print(f"{name.replace('_', ' '):26}{value or 0}")
    print(f"{'minutes':26}{(time.monotonic() - started) / 60:.0f}")
    return 0 if tally.clean else 1


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
