import os
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest

from gateway.api import Address, TurnStep
from gateway.app.housekeeping import expire_history, prune_attachments
from gateway.config.model import SessionSettings
from gateway.store import history, inbox, outbox, replies, sessions, tool_calls, transcript, turns
from gateway.store.database import Database
from gateway.store.sessions import SessionRecord

HERE = Address("test", "1")
OLD = SessionRecord(id="0123456789", channel="test", chat="1", agent="main", title="zanzibar")
OTHER = replace(OLD, id="abcdefabcd", title="Other")


@pytest.fixture
async def db(tmp_path):
    async with Database(tmp_path / "gateway.db") as database:
        yield database


def save(db, record, *, active=False):
    sessions.save(db, record)
    sessions.save_state(db, record.id, "{}", active=active, used_at=0, unread=None)


def converse(db, session, words):
    """A turn, which leaves the words in every table that can have them."""
    now = time.time()
    inbox.add(db, session, HERE, inbox.InjectedPrompt(text=words, author="Ada"))
    inbox.settle(db, [session], "done", words, session)
    for role in ("user", "tool", "assistant"):
        history.add(db, session, role, words, now, key=role)
    turns.add_step(db, session, 1, TurnStep(text=words), now)
    replies.add(db, session, [session], replies.StoredReply(words), now)
    tool_calls.begin(db, session, "call")
    tool_calls.end(db, session, "call", {"text": words})
    for state in ("sent", "failed"):
        outbox.add(db, key := f"{session}:{state}", HERE, outbox.OutboxMessage(words), session)
        outbox.update(db, outbox.by_key(db, key).id, state=state)


def chatter(db, session, word):
    for number in range(900):
        history.add(db, session, "user", f"{word} {os.urandom(300).hex(' ', 6)}", number)


async def test_old_words_leave_the_files_and_their_keys_stay(db, tmp_path):
    for record, word in (OLD, "zanzibar"), (OTHER, "quixotic"):
        await db.write(save, record, active=record is OTHER)
        await db.write(chatter, record.id, word)
        await db.write(converse, record.id, word)
    await db.write(inbox.add, "at work", HERE, inbox.InjectedPrompt(text="Go on", author="Ada"))
    await db.write(inbox.take, ["at work"], OTHER.id)
    await db.write(outbox.add, "unsent", HERE, outbox.OutboxMessage("Still to go"), OLD.id)
    await db.write(inbox.add, "new", HERE, inbox.InjectedPrompt(text="To run", author="Ada"))
    await db.write(history.add, OLD.id, "user", "recent", (before := time.time() + 1) + 1)

    await expire_history(db, before)

    stored = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    assert (stored.count(b"anzibar"), b"uixotic" in stored) == (0, True)
    [left] = await db.read(transcript.latest, OLD.id, 10, None, None)
    assert left.entry.text == "recent"
    assert len(await db.read(history.latest, OTHER.id, 1000)) == 903
    check = "INSERT INTO history_words (history_words) VALUES ('integrity-check')"
    await db.write(lambda db: db.execute(check))
    assert [hit.title for hit in await db.read(history.search, "recent", None, 5)] == ["Untitled"]

    assert not await db.write(inbox.add, OLD.id, HERE, inbox.InjectedPrompt(text="", author=""))
    assert (await db.read(outbox.by_key, f"{OLD.id}:sent")).session == OLD.id
    assert await db.read(tool_calls.find, OLD.id, "call") == (True, None)
    assert (await db.read(inbox.result, OTHER.id)).answer == "quixotic"
    assert (await db.read(outbox.head, HERE)).message.text == "Still to go"
    assert (await db.read(inbox.waiting, HERE, False))[0].body.text == "To run"


async def test_an_agent_that_only_runs_keeps_no_history_but_a_child_and_its_parent_do(db):
    child = replace(OLD, id="c" * 10, child_of=OTHER.id)
    for record in OLD, OTHER, child:
        await db.write(save, record, active=True)
        await db.write(history.add, record.id, "user", "words", 1, key="key")
    await expire_history(db, 10)
    assert [await db.read(history.has, r.id, "key") for r in (OLD, OTHER, child)] == [
        False,
        True,
        True,
    ]


async def test_a_title_stays_if_a_person_chose_it_or_its_message_is_recent(db):
    await db.write(save, replace(OLD, title_by_user=True))
    await db.write(save, OTHER)
    await db.write(history.add, OTHER.id, "user", "Other", 20)
    await expire_history(db, 10)
    assert {each.record.title for each in await db.read(sessions.listing)} == {"zanzibar", "Other"}


async def test_a_childs_title_goes_since_it_may_be_made_of_its_task(db):
    await db.write(save, replace(OLD, title_by_user=True, child_of=OTHER.id))
    await expire_history(db, 10)
    assert (await db.read(sessions.get, OLD.id)).title == "Untitled"


@pytest.mark.parametrize("meant_as_days_or_months", [30, "6m"])
def test_a_retention_of_moments_is_refused(meant_as_days_or_months):
    with pytest.raises(ValueError, match="at least an hour"):
        SessionSettings(history_retention=meant_as_days_or_months)


async def test_a_cleared_fork_does_not_get_its_parents_history_back(db):
    fork = replace(OTHER, parent=OLD.id, created_at=2)
    await db.write(save, OLD, active=True)
    await db.write(save, fork)
    await db.write(inbox.add, "at work", HERE, inbox.InjectedPrompt(text="Go on", author="Ada"))
    await db.write(inbox.take, ["at work"], OLD.id)
    await db.write(history.add, OLD.id, "user", "Forget this", 1)
    await db.write(history.add, fork.id, "note", "Cleared.", 3, key="cleared:1")
    await expire_history(db, time.time() + 1)
    assert await db.read(history.conversation, fork.id, 10, ()) == []


async def test_attachments_expire_too_but_not_those_of_a_message_at_work(db, tmp_path):
    machine = SimpleNamespace(
        link=None, config=SimpleNamespace(current=SimpleNamespace(state_dir=tmp_path))
    )
    (old := tmp_path / "attachments" / OLD.id / "old").mkdir(parents=True)
    os.utime(old, (time.time() - 60,) * 2)
    await db.write(save, OLD, active=True)
    await db.write(inbox.add, "key", HERE, inbox.InjectedPrompt(text="Look", author="Ada"))
    await db.write(inbox.take, ["key"], OLD.id)
    (needed := old.with_name("needed")).mkdir()
    os.utime(needed, (time.time() + 1,) * 2)

    await prune_attachments(db, machine, later := time.time() + 7200, 3600)
    assert (old.exists(), needed.exists()) == (False, True)
    await db.write(inbox.settle, ["key"], "done")
    await prune_attachments(db, machine, later, 3600)
    assert not needed.exists()
