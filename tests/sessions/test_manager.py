"""Sessions in a real gateway, where no agent has to start."""

import sqlite3
from contextlib import closing
from unittest.mock import AsyncMock, Mock

from gateway.api import UserError
from gateway.sessions.manager import SessionManager
from gateway.store import journal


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


async def test_a_deletion_that_another_has_overtaken_is_not_reported_as_refused():
    db, session = AsyncMock(), AsyncMock(id="gone", require_agent_in_reach=Mock())
    session.discard_work.side_effect = UserError("That session has been deleted.")
    manager = SessionManager(Mock(), db, Mock(), Mock(), Mock(), Mock())
    manager.get = AsyncMock(return_value=session)  # It has been unloaded since.
    await manager.delete("gone", "operator")
    db.write.assert_awaited_with(journal.finish, "delete", "gone")
