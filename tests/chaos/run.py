"""One run: a gateway on every platform, its people and its faults, and the count at the end."""

import asyncio
import itertools
import random
import re
import sqlite3
from collections import Counter
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass, field

from gateway.api import POSSIBLE_REPEAT
from gateway.testing import eventually
from tests.chaos.children import count_children, unfinished
from tests.chaos.faults import Faults, serving
from tests.chaos.link_faults import LONG_PARTITION, LinkFaults
from tests.chaos.people import FORBIDDEN, Person
from tests.support.machines import Machines
from tests.support.platforms import ALL_PLATFORMS
from tests.support.repositories import repository
from tests.support.scripts import agent_calls

LAST_ANSWERS_TIMEOUT = 180  # For the answers that are still owed after the last fault.
EXCUSE = 10  # How long before or after a fault of the host an error may be put down to it.


@dataclass
class Tally:
    faults: dict = field(default_factory=dict)
    messages: dict = field(default_factory=Counter)  #: By platform.
    answered: int = 0
    errors: dict = field(default_factory=Counter)  #: By their first words.
    tool_calls: int = 0
    children: dict = field(default_factory=Counter)  #: By what their parents were woken with.
    workspaces_used: int = 0
    told_of_outage: int = 0
    marked_repeats: int = 0
    stray_progress_messages: int = 0
    #: With neither an answer nor an error that its sender can see.
    lost: list = field(default_factory=list)
    #: Errors although nothing had happened that may cost an answer.
    needless_errors: list = field(default_factory=list)
    repeated: list = field(default_factory=list)
    childs_words_shown: list = field(default_factory=list)
    leftovers: list = field(default_factory=list)

    @property
    def clean(self):
        wrong = self.lost or self.needless_errors or self.repeated or self.childs_words_shown
        return not (wrong or self.leftovers)


async def run(gateway, *, kills, chats, seed, links=()):
    """With `links`, the agents run on a machine behind each, and the faults are theirs."""
    async with AsyncExitStack() as stack:
        platforms = [k(await stack.enter_async_context(k.server())) for k in ALL_PLATFORMS.values()]
        people = []
        for number in range(chats):
            platform = platforms[number % len(platforms)]
            chat = platform.dm(number // len(platforms))
            people.append(Person(gateway, platform, chat, random.Random(f"{seed}/{number}")))
        people[0].must_delegate = True
        configure(gateway, platforms, chats)
        rng, machines = random.Random(f"{seed}/faults"), None
        if links:
            machines = await stack.enter_async_context(Machines(gateway))
            workspaces = await add_machines(gateway, machines, links)
            faults = LinkFaults(gateway, machines, rng)
        else:
            workspaces, faults = [gateway.workspace], Faults(gateway, platforms, rng)
        for workspace, script in itertools.product(workspaces, ("allowed.sh", "guarded.sh")):
            (workspace / script).write_text('echo "$1" >> ran\n')
        await gateway.start()

        over = asyncio.Event()
        async with asyncio.TaskGroup() as tasks:
            talks = [tasks.create_task(person.converse(over, chats / 2)) for person in people]
            await faults.strike(kills)
            over.set()
            await asyncio.wait(talks, timeout=LAST_ANSWERS_TIMEOUT)
            for talk in talks:
                talk.cancel()
        # Stopping reports what it cuts off, which would hide a message that was stuck.
        tally = count(gateway, people, faults, workspaces)
        if machines:
            await all_connected(gateway, machines)
        tally.leftovers = await unfinished(gateway)
        await gateway.stop()
        left = []
        for machine in machines.all.values() if machines else ():
            await machine.kill()  # `gateway join` is meant to run on.
            left += machine.processes()
        left += gateway.processes()
        tally.leftovers += [" ".join(process.cmdline()) for process in left]
        return tally


async def add_machines(gateway, machines, links):
    """Returns where the test finds each one's workspace."""
    for number, link in enumerate(links):
        machine = await machines.add(f"m{number}", link, labels=["any"])
        (machine.home / "work").symlink_to(machine.workspace)
    gateway.agent |= {"machine": "any", "workspace": "~/work"}
    gateway.config["sessions"]["silence_timeout"] = LONG_PARTITION - 1
    return [repository(machine.files) for machine in machines.all.values()]


async def all_connected(gateway, machines):
    async def connected():
        listed = (await serving(gateway))["machines"]
        return [machine["status"] for machine in listed] == ["connected"] * len(machines.all)

    await eventually(connected, "every machine to be connected")


def configure(gateway, platforms, chats):
    gateway.agent["allowed_tools"] = ["Bash(sh allowed.sh:*)"]
    gateway.agent["delegates"] = ["main"]
    # Each person has one session for the whole run.
    gateway.config["plugins"]["delegation"] = {"max_turns": 10**6, "max_cost_usd": 10**6}
    gateway.config["sessions"]["max_live"] = chats  # So children and parents compete for room.
    # The time for which a frozen host is waited for.
    gateway.config["sessions"]["silence_timeout"] = 12 + chats
    gateway.config["channels"] = {}
    for platform in platforms:
        platform.add_to(gateway, f"{platform.name.upper()}_TOKEN")
        platform.api.flood_control = True
        if platform.name == "slack":  # With a few sockets a minute, it would be away throughout.
            platform.api.rate_limits["apps.connections.open"] = (100, 60)
        platform.api.refuse_text(FORBIDDEN)
        platform.refusals_due = 0


def count(gateway, people, faults, workspaces):
    tally = Tally(faults=dict(faults.counts))
    records = [file for workspace in workspaces if (file := workspace / "ran").exists()]
    ran = Counter(name for record in records for name in record.read_text().split())
    tally.workspaces_used = len(records)
    tally.told_of_outage = sum(len(person.chat.shown("📡")) for person in people)
    for person in people:
        tally.messages[person.platform.name] += len(person.requests)
        tally.stray_progress_messages += sum(
            m.silent and any(label.startswith("Stop") for label in m.buttons)
            for m in person.chat.messages
        )
        for request in person.requests:
            count_request(tally, request, faults, ran)
        count_children(tally, gateway, person.requests)
    tally.repeated += [f"command {name}" for name, times in ran.items() if times > 1]
    asked = Counter((call.cue, call.position) for call in agent_calls(gateway.model) if call.cue)
    tally.repeated += [f"request {step}" for step, times in asked.items() if times > 1]
    with closing(sqlite3.connect(gateway.state_dir / "gateway.db")) as db:
        unsettled = db.execute("SELECT key FROM inbox WHERE state != 'settled' AND kind != 'press'")
        tally.lost += [f"inbox row {key}" for (key,) in unsettled]
        if isinstance(faults, LinkFaults):
            problems = db.execute(
                "SELECT session, id, json_extract(record, '$.problem') FROM turns"
            )
            failed = (turn for turn in problems if re.search("could.* be ", turn[2] or ""))
            tally.lost += [f"the checkpoints of turn {turn}" for turn in failed]
    return tally


def count_request(tally, request, faults, ran):
    for text in request.texts:
        copies = request.copies(text)
        marked = [copy for copy in copies if POSSIBLE_REPEAT in copy.text]
        tally.marked_repeats += min(len(marked), len(copies) - 1) if copies else 0
        tally.repeated += [text] * (len(copies) - len(marked) > 1)
    if request.answered:
        tally.answered += 1
        tally.tool_calls += request.kind not in ("plain", "refused")
        if request.kind in ("command", "approval", "delegation") and not ran[request.name]:
            tally.lost.append(f"command {request.name}")
    elif error := request.error:
        tally.errors[" ".join(error.text.rpartition("⚠️")[2].split()[:6])] += 1
        host_failed = any(
            request.sent_at - EXCUSE <= at <= error.at + EXCUSE for at in faults.costly
        )
        refused = request.kind == "refused" and "refused a message" in error.text
        if not (refused or (host_failed and re.search("host|launch", error.text))):
            tally.needless_errors.append(f"{request.name}: {error.text}")
    else:
        shown = [message.text for message in request.chat.messages[-4:]]
        tally.lost.append(f"{request.kind} {request.name}, after {shown}")
