import os
import sqlite3
import stat
import time
from contextlib import closing
from dataclasses import dataclass, replace

import pytest

from gateway.api import Address, StoreError, UserError
from gateway.app import housekeeping
from gateway.base import serial
from gateway.sessions import attachment_folders
from gateway.store import history, inbox, outbox, schema, sessions
from gateway.store.database import Database
from gateway.store.sessions import SessionRecord

HERE = Address("test", "1")
SESSION = SessionRecord(id="0123456789", channel="test", chat="1", agent="main", title="kept")
BOUND = replace(SESSION, backend="agent", home="/home", resume_id="conversation", pinned_at=5.0)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "gateway.db"


@pytest.fixture
async def db(path):
    async with Database(path) as database:
        yield database


async def stored(path, *rows):
    async with Database(path) as db:
        for row in rows:
            await db.write(sessions.save, row)


def tamper(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


def with_later_migration(monkeypatch, script):
    scripts = [*schema.core_migrations(), script]
    monkeypatch.setattr(schema, "core_migrations", lambda: scripts)


async def test_the_files_are_private(db, path):
    await db.write(sessions.save, SESSION)
    modes = {file.name: stat.S_IMODE(file.stat().st_mode) for file in path.parent.iterdir()}
    assert modes == {"gateway.db": 0o600, "gateway.db-wal": 0o600, "gateway.db-shm": 0o600}


async def test_an_older_store_is_migrated_once_and_keeps_its_sessions(path, monkeypatch):
    await stored(path, BOUND)
    with_later_migration(monkeypatch, "ALTER TABLE sessions ADD colour TEXT; -- a note; no more")
    async with Database(path) as db:
        assert await db.read(sessions.get, SESSION.id) == BOUND
    migrated = path.read_bytes()
    await stored(path)
    assert path.read_bytes() == migrated


async def test_a_failed_migration_rolls_back(path, monkeypatch):
    await stored(path, BOUND)
    before = path.read_bytes()
    with_later_migration(monkeypatch, "DELETE FROM sessions; NONSENSE;")
    with pytest.raises(StoreError, match=r"migration \d+ of gateway failed"):
        await stored(path)
    assert path.read_bytes() == before


async def test_a_newer_store_is_refused_untouched(path):
    await stored(path, BOUND)
    tamper(path, "UPDATE schema_versions SET version = 99")
    before = path.read_bytes()
    with pytest.raises(StoreError, match="version 99"):
        await stored(path)
    assert path.read_bytes() == before


async def test_a_conversation_belongs_to_one_session(path):
    rival = replace(BOUND, id="abcdefabcd")
    with pytest.raises(StoreError, match="UNIQUE"):
        await stored(path, BOUND, rival)

    await stored(path, replace(rival, resume_id="other"))
    tamper(path, "DROP INDEX sessions_binding; UPDATE sessions SET resume_id = 'conversation'")
    with pytest.raises(StoreError, match="0123456789 and abcdefabcd"):
        await stored(path)


async def test_a_malformed_id_is_refused(db):
    with pytest.raises(UserError, match="not a session id"):
        await db.read(sessions.get, "../../etc")


async def test_a_write_is_all_or_nothing(db):
    called = []

    def half_done(connection):
        sessions.save(connection, SESSION)
        connection.after_commit.append(lambda: called.append(True))
        connection.execute("NONSENSE")

    with pytest.raises(StoreError):
        await db.write(half_done)
    assert await db.read(sessions.get, SESSION.id) is None
    assert not called and db.problem


async def test_a_redelivery_is_stored_once(db):
    prompt = inbox.InjectedPrompt(text="hello", author="test")
    assert [await db.write(inbox.add, "key", HERE, prompt) for _ in range(2)] == [True, False]


async def test_half_a_surrogate_pair_is_stored_as_a_replacement(db):
    await db.write(outbox.add, "key", HERE, outbox.OutboxMessage("a\ud83db"), None)
    assert (await db.read(outbox.head, HERE)).message.text == "a\ufffdb"


@pytest.mark.parametrize("query", ["cafe", 'CAFÉ "opens', "caf* (-opens:", "caf"])
async def test_history_search_takes_any_punctuation(db, query):
    await db.write(sessions.save, SESSION)
    await db.write(history.add, SESSION.id, "user", "the café opens at nine", 1.0)
    assert len(await db.read(history.search, query, HERE, 5)) == 1
    assert await db.read(history.search, query, Address("test", "2"), 5) == []
    await db.write(sessions.delete, SESSION.id)
    assert await db.read(history.search, query, None, 5) == []


async def test_tidying_drops_only_what_is_done_with(db):
    for key in ("sent", "pending"):
        await db.write(outbox.add, key, HERE, outbox.OutboxMessage(key), None)
        await db.write(inbox.add, key, HERE, inbox.InjectedPrompt(text=key, author="test"))
    await db.write(outbox.update, 1, state="sent")
    await db.write(inbox.settle, ["sent"], "done")

    assert await db.write(housekeeping.prune_rows, time.time()) == 0
    assert await db.write(housekeeping.prune_rows, time.time() + 31 * 86400) == 2
    assert (await db.read(outbox.head, HERE)).key == "pending"
    assert await db.read(inbox.depth) == 1


def test_attachments_are_kept_within_their_budget_newest_first(tmp_path):
    confined = "confined/main/folders/1/attachments"
    for number, holder in enumerate([confined, "attachments", confined]):
        (folder := tmp_path / holder / "session" / str(number)).mkdir(parents=True)
        (folder / "file").write_bytes(bytes(100))
        os.utime(folder, (number, number))
    assert attachment_folders.prune(str(tmp_path), before=0, budget=250) == ["session"]
    assert sorted(folder.name for folder in tmp_path.glob("**/session/*")) == ["1", "2"]


def test_a_field_cannot_be_renamed_without_keeping_its_stored_key(caplog):
    @dataclass
    class Renamed:
        held: int = 0

    with pytest.raises(TypeError, match="held, queued"):
        serial.stored("queued")(Renamed)
    serial.stored("", held="queued")(Renamed)
    assert serial.dump(Renamed(2)) == '{"queued":2}'
    assert serial.load(Renamed, '{"queued":2,"later":1}') == Renamed(2)
    assert "unknown keys: later" in caplog.text
