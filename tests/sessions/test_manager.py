"""Sessions in a real gateway, where no agent has to start."""

import sqlite3
from contextlib import closing


async def test_fifty_sessions_can_be_pinned_and_the_latest_comes_first(gateway, chat):
    gateway.config["limits"] = {"messages_per_minute": 1000}
    await gateway.start()
    for number in range(51):
        chat.say(f"/new Title {number}")
        chat.say("/pin")
    await chat.sees("50 sessions are pinned already")
    listed = await gateway.call("sessions.list")
    assert [session["title"] for session in listed[:50]] == [
        f"Title {n}" for n in range(49, -1, -1)
    ]


async def test_a_command_that_a_crash_makes_run_again_creates_one_session(gateway, chat):
    await gateway.start()
    chat.say("/new Only once")
    await chat.sees("New session")
    await gateway.kill()
    with closing(sqlite3.connect(gateway.state_dir / "gateway.db")) as db, db:
        assert db.execute("UPDATE inbox SET state = 'new'").rowcount == 1

    await gateway.start()
    chat.say("/status")
    await chat.sees("State:")
    assert [s["title"] for s in await gateway.call("sessions.list")] == ["Only once", ""]
    assert sum("New session." in message.text for message in chat.messages) == 1
