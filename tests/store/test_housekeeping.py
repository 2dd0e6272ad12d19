import os
import time
from contextlib import aclosing
from types import SimpleNamespace

from gateway.api import Checkpoints, Workspace
from gateway.app.housekeeping import prune_attachments, prune_checkpoints
from gateway.store import sessions
from gateway.store.database import Database
from gateway.store.sessions import SessionRecord
from tests.support.repositories import repository


async def test_checkpoints_expire_in_a_project_that_nobody_works_in_again(tmp_path):
    def workspace_of(record):
        return Workspace(tmp_path / record.id, {"PATH": os.environ["PATH"]})

    long_ago, kept = time.time() - 9 * 86400, {}
    async with aclosing(Database(tmp_path / "gateway.db")) as db:
        for name in ("removed", "old", "recent"):
            record = SessionRecord(id=name, channel="test", chat=name, agent="main")
            await db.write(sessions.save, record)
            await db.write(
                sessions.save_state, name, "{}", active=False, used_at=long_ago, unread=None
            )
            if name != "removed":
                folder = repository(tmp_path / name)
                await Checkpoints(workspace_of(record)).take()
                [kept[name]] = folder.glob(".git/gateway-checkpoints/*/generations/*")
        os.utime(kept["old"], (long_ago, long_ago))
        await prune_checkpoints(db, workspace_of, lambda agent: False, time.time())
    assert [name for name, folder in kept.items() if folder.exists()] == ["recent"]


async def test_a_folder_that_a_confined_agent_shares_is_pruned_in_its_sandbox(tmp_path):
    ran_for = []

    def workspace_of(record):
        async def run(*_, **__):
            ran_for.append(record.agent)
            raise OSError("enough")

        return Workspace(tmp_path, {}, SimpleNamespace(python="python", run=run))

    async with aclosing(Database(tmp_path / "gateway.db")) as db:
        for age, name in enumerate(("free", "confined", "also-free", "elsewhere")):
            machine = "build" if name == "elsewhere" else None
            record = SessionRecord(id=name, channel="t", chat=name, agent=name, machine=machine)
            await db.write(sessions.save, record)
            state = {"active": False, "used_at": time.time() - age, "unread": None}
            await db.write(sessions.save_state, name, "{}", **state)
        await prune_checkpoints(db, workspace_of, lambda agent: agent == "confined", time.time())
    assert sorted(ran_for) == ["confined", "elsewhere"]  # The same path there is another folder.


async def test_a_machine_loses_old_attachments_and_those_of_deleted_sessions(tmp_path):
    machine = SimpleNamespace(
        link=True,
        config=SimpleNamespace(current=SimpleNamespace(state_dir=tmp_path)),
        hosts=SimpleNamespace(workspace=lambda agent, folder: Workspace(folder, {})),
    )
    for name in ("known/old", "known/new", "deleted/new"):
        (tmp_path / "attachments" / name).mkdir(parents=True)
    os.utime(tmp_path / "attachments/known/old", (0, 0))
    async with aclosing(Database(tmp_path / "gateway.db")) as db:
        await db.write(sessions.save, SessionRecord(id="known", channel="t", chat="1", agent="a"))
        await prune_attachments(db, machine, time.time())
    assert list(tmp_path.glob("attachments/*/*")) == [tmp_path / "attachments/known/new"]
