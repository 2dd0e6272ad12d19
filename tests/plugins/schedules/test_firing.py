"""The scheduler on a clock that the test sets."""

import asyncio
import sqlite3
from contextlib import closing
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

import pytest

from gateway.api import Address, NotFound, Sender, UserError
from gateway.testing import eventually
from gateway_schedules import register_migrations, scheduler, table
from gateway_schedules.scheduler import Request, Scheduler

HERE, THERE = Address("test", "1"), Address("test", "2")


class FakeGateway:
    """The parts of a gateway that the scheduler uses."""

    def __init__(self, db):
        self.db, self.inbox, self.state, self.crash = db, {}, "idle", None
        self.busy_since, self.session_manager = None, self
        self.set_clock("01-01T08:00")

    def set_clock(self, text):
        self.now = datetime.fromisoformat(f"2030-{text}Z").timestamp()

    def start(self):
        return Scheduler(self, "UTC", lambda: self.now)

    async def add(self, key="key", to=HERE, owner=None, **request):
        return await self.start().create(Request(**{"prompt": "go"} | request), to, owner, key)

    async def at(self, text):
        """What a gateway that starts at this time queues."""
        self.set_clock(text)
        before = len(self.inbox)
        await self.start().fire_due()
        return [prompt.text for prompt in self.inbox.values()][before:]

    def sessions(self):
        return [
            SimpleNamespace(
                id="session",
                address=HERE,
                state=self.state,
                workspace=Path("/shop"),
                project="shop",
                machine=None,
            )
        ]

    async def get(self, session_id):
        return SimpleNamespace(details=SimpleNamespace(busy_since=self.busy_since))

    async def transaction(self, work):
        with self.db:
            return work(self.db)

    async def prompt(self, to, text, *, key, **options):
        if self.crash != "before":
            self.inbox.setdefault(key, SimpleNamespace(to=to, text=text, **options))
        if self.crash:
            self.crash = None
            raise ConnectionAbortedError


@pytest.fixture
def fake():
    with closing(sqlite3.connect(":memory:")) as db:
        db.row_factory = sqlite3.Row
        db.executescript(";".join(register_migrations()))
        yield FakeGateway(db)


async def test_a_one_off_fires_once_on_behalf_of_its_owner(fake):
    owner = Sender("1", "one", ("role",))
    await fake.add(at="09:00", owner=owner, prompt="/stop")
    assert await fake.at("01-01T08:59") == []
    (text,) = await fake.at("01-01T09:00")
    assert text.startswith("[Schedule") and text.endswith("\n/stop") and "Late" not in text
    (prompt,) = fake.inbox.values()
    assert (prompt.to, prompt.on_behalf, prompt.silent_if) == (HERE, owner, None)
    assert await fake.start().fire_due() is None


async def test_missed_occurrences_fire_once_marked_late(fake):
    await fake.add(cron="0 * * * *")
    (text,) = await fake.at("01-05T12:30")
    assert "due Tue 2030-01-01 09:00 UTC" in text
    assert "Late: it is now Sat 2030-01-05 12:30 UTC" in text
    assert await fake.at("01-05T12:59") == []
    (text,) = await fake.at("01-05T13:00")
    assert "Late" not in text


@pytest.mark.parametrize("crash", ["before", "after"])
@pytest.mark.parametrize("when", [{"at": "09:00"}, {"cron": "0 9 * * *"}], ids=str)
async def test_a_crash_around_the_queueing_neither_loses_nor_repeats(fake, crash, when):
    await fake.add(**when)
    fake.crash = crash
    with pytest.raises(ConnectionAbortedError):
        await fake.at("01-01T09:00")
    await fake.at("01-01T09:01")
    assert len(fake.inbox) == 1


async def test_a_clock_set_back_repeats_nothing(fake):
    await fake.add(cron="0 * * * *")
    assert await fake.at("01-01T09:00")
    for time in ("08:30", "09:00", "01:30"):
        assert await fake.at(f"01-01T{time}") == []
    assert await fake.at("01-01T08:00")
    assert await fake.at("01-01T09:00") == []
    assert await fake.at("01-01T10:00")


async def test_a_running_scheduler_notices_sleep_and_a_clock_put_right(fake, monkeypatch):
    async def planned(text):
        wanted = datetime.fromisoformat(f"2030-{text}Z").timestamp()
        await eventually(lambda: table.every(fake.db)[0].next_at == wanted, text)

    monkeypatch.setattr(scheduler, "_CLOCK_CHECK_INTERVAL", 0.01)
    running = fake.start()
    async with asyncio.TaskGroup() as tasks:
        task = tasks.create_task(running.run())
        await asyncio.sleep(0)
        await running.create(Request(prompt="go", cron="0 9 * * *"), HERE, None, "key")
        await asyncio.sleep(0)
        fake.set_clock("12-01T08:00")
        await planned("12-01T09:00")
        fake.set_clock("01-01T10:00")
        await planned("01-02T09:00")
        task.cancel()
    assert len(fake.inbox) == 1


async def test_occurrences_do_not_pile_up_behind_a_long_turn(fake):
    await fake.add(cron="* * * * *")
    fake.state = "asking"
    for minute in range(1, 10):
        assert await fake.at(f"01-01T08:0{minute}") == []
    fake.state = "waiting"
    assert len(await fake.at("01-01T08:10")) == 1


async def test_one_occurrence_waits_in_the_chat_for_a_machine_that_is_out_of_reach(fake):
    await fake.add(cron="* * * * *")
    fake.state = "unreachable"
    assert len(await fake.at("01-01T08:01")) == 1
    fake.busy_since = fake.now
    assert await fake.at("01-01T08:02") == []


async def test_a_schedule_that_cannot_fire_spares_the_others(fake):
    broken = await fake.add("broken", at="1m")
    await fake.add("sound", at="2m")
    fake.db.execute("UPDATE schedules SET timezone = 'Gone/Zone' WHERE id = ?", (broken.id,))
    with pytest.raises(UserError, match=f"schedule {broken.id}: 'Gone/Zone'"):
        await fake.at("01-01T09:00")
    assert len(fake.inbox) == 1


async def test_a_replayed_request_makes_no_second_schedule(fake):
    first = await fake.add(at="2030-01-01 09:00")
    fake.set_clock("01-01T10:00")
    assert await fake.add(at="2030-01-01 09:00") == first
    assert table.every(fake.db) == [first]


async def test_a_chat_sees_and_deletes_only_its_own(fake):
    mine, theirs = await fake.add(at="1h"), await fake.add(at="1h", to=THERE)
    assert await fake.start().listing(HERE) == [mine]
    with pytest.raises(NotFound):
        await fake.start().delete(theirs.id, HERE)
    await fake.start().delete(mine.id, HERE)
    assert await fake.start().listing(None) == [theirs]


async def test_there_is_a_limit_for_a_chat_and_for_all(fake, monkeypatch):
    monkeypatch.setattr(table, "MAX_TOTAL", 51)
    for number in range(50):
        await fake.add(str(number), at="1h")
    with pytest.raises(UserError, match="A chat has at most 50"):
        await fake.add(at="1h")
    await fake.add(at="1h", to=THERE)
    with pytest.raises(UserError, match="The gateway has at most 51"):
        await fake.add("another", at="1h", to=THERE)


@pytest.mark.parametrize(
    ("request_", "problem"),
    [
        ({}, "either"),
        ({"at": "1h", "cron": "* * * * *"}, "either"),
        ({"at": "1h", "prompt": " "}, "empty"),
        ({"at": "1h", "timezone": "Mars"}, "not a time zone"),
        ({"cron": "* * * * * *"}, "five fields"),
        ({"cron": "61 * * * *"}, "bad minute"),
        ({"cron": "0 0 30 2 *"}, "bad day-of-month"),
        ({"cron": "0 0 */31 * 1#2"}, "matches no date"),
    ],
)
async def test_a_bad_request_is_explained_and_stores_nothing(fake, request_, problem):
    with pytest.raises(UserError, match=problem):
        await fake.add(**request_)
    assert table.every(fake.db) == []


async def test_a_schedule_waits_only_for_work_in_its_own_project(fake):
    for project, machine in (("shop", None), ("blog", None), ("shop", "build")):
        made_in = SimpleNamespace(
            project=project, workspace=Path(f"/{project}"), agent="main", machine=machine
        )
        request = Request(prompt=project, cron="0 9 * * *")
        await fake.start().create(request, HERE, None, f"{project} {machine}", made_in=made_in)
    fake.state = "working"
    await fake.at("01-01T09:00")
    fired = [(prompt.workspace, prompt.agent, prompt.machine) for prompt in fake.inbox.values()]
    assert fired == [(Path("/blog"), "main", None), (Path("/shop"), "main", "build")]
