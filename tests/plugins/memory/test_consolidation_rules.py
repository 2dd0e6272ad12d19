"""What a consolidation may read and change, and how its changes are made."""

import sqlite3
from contextlib import closing
from datetime import datetime
from types import SimpleNamespace

import pytest

from gateway.api import Address, Sender, UserError
from gateway_memory import register_migrations
from gateway_memory.consolidation import runs, wording
from gateway_memory.consolidation.applying import Applier
from gateway_memory.consolidation.night import night_of
from gateway_memory.consolidation.privacy import Privacy
from gateway_memory.consolidation.proposals import Proposals, reason_to_ask
from gateway_memory.consolidation.runs import Change, Run
from gateway_memory.folder import Folder
from gateway_memory.notes import Note
from gateway_memory.settings import ConsolidationSettings

A, B, C = (Note("main", name) for name in "abc")
MERGE = (Change(A, "one", None), Change(B, "two", "see c"), Change(C, None, "one two"))


class Killed(BaseException):
    pass


@pytest.fixture
def api():
    """The part of `Gateway` that these rules use."""

    async def transaction(work):
        with db:
            return work(db)

    async def users_of(agent):
        return api.users[agent]

    with closing(sqlite3.connect(":memory:")) as db:
        db.row_factory = sqlite3.Row
        db.executescript("".join(register_migrations()))
        api = SimpleNamespace(db=db, transaction=transaction, users_of=users_of)
        api.agents = {name: SimpleNamespace(confine=None) for name in ("main", "other")}
        api.users = {"main": {"t:1"}, "other": {"t:1"}}
        yield api


@pytest.fixture
def texts(tmp_path):
    return lambda: {file.stem: file.read_text() for file in tmp_path.rglob("*.md")}


@pytest.fixture
def proposed(api, put):
    put("main/a", "one")
    put("main/b", "two")
    runs.add(api.db, run := Run(agent="main", state="proposed", changes=MERGE))
    return run.id


@pytest.mark.parametrize(
    ("chat", "owner", "requester", "users", "expected"),
    [
        ("1", "1", "1", {"t:1"}, True),
        ("1", None, "1", {"t:1", "d:9"}, True),
        ("1", "1", "1", {"t:1", "t:2"}, False),
        ("1", "1", "1", {"t:1", "d:1"}, False),
        ("1", "1", "1", {"t:1", "api:key:ci"}, False),
        ("1", "1", "1", None, False),
        ("2", "2", "2", {"t:1"}, False),  # That person has been shut out since.
        ("1", "2", "1", {"t:1"}, False),  # An admin has resumed their session.
        ("2", None, None, {"t:1"}, False),
        ("3", "3", "3", {"t:1", "t:3"}, False),  # It is listed, but is no group.
        ("-5", "1", "1", {"t:1"}, True),
        ("-5", "1", "2", {"t:1", "t:2"}, False),
        ("-7_12", "1", "2", None, True),
    ],
)
def test_whose_history_is_read(api, chat, owner, requester, users, expected):
    settings = ConsolidationSettings(same_person=["t:1", "d:9"], groups=["t:-7", "t:3"])
    view = SimpleNamespace(
        address=Address("t", chat), requester=requester and Sender(requester, "")
    )
    session = SimpleNamespace(view=view, summary=SimpleNamespace(owner=owner))
    session.private = not chat.startswith("-")
    assert Privacy(api, settings).may_read(session, users) is expected


@pytest.mark.parametrize(
    ("others", "confine"), [({"t:1", "t:2"}, None), (None, None), ({"t:1"}, True)]
)
async def test_nothing_reaches_shared_notes_that_more_people_read_or_from_a_sandbox(
    api, store, others, confine
):
    runs.add(api.db, run := Run(agent="main"))
    proposals = Proposals(api, store, Privacy(api, ConsolidationSettings()), 5)
    await proposals.add(run.id, "shared", "a", "Taken.")
    api.users["other"], api.agents["main"].confine = others, confine
    with pytest.raises(UserError, match="may not change shared notes"):
        await proposals.add(run.id, "shared", "b", "Refused.")
    assert [change.after for change in runs.get(api.db, run.id).changes] == ["Taken."]


async def test_a_note_that_is_edited_during_a_run_is_not_overwritten(api, store, put):
    runs.add(api.db, run := Run(agent="main", started_at=0))
    put("main/a", "Newer than what the model has read.")
    with pytest.raises(UserError, match="just edited"):
        await Proposals(api, store, None, 5).add(run.id, "personal", "a", "Older.")


@pytest.mark.parametrize(
    ("change", "refused", "reason"),
    [
        (Change(Note("main", "core"), None, "x"), False, "is a core note"),
        (Change(Note("shared", "a"), "x", "y"), False, "is a shared note"),
        (Change(A, "---\r\npinned: yes\r\n---\r\n", None), False, "is pinned"),
        (Change(A, "x", "---\npinned: true\n---\n"), False, "would be pinned"),
        (Change(A, "x", None), True, "may lose text"),
    ],
)
def test_what_waits_for_an_admin(change, refused, reason):
    assert reason in reason_to_ask(Run(agent="main", changes=(change,), refused=refused))


@pytest.mark.parametrize("steps", range(len(MERGE)))
async def test_a_kill_between_two_changes_loses_no_text_and_the_rest_follows(
    api, store, proposed, texts, monkeypatch, steps
):
    def fatal(method, done):
        def call(*arguments):
            method(*arguments)
            done.append(method)
            if len(done) > steps:
                raise Killed

        return call

    for action, expected in [
        (Applier.apply, {"b": "see c", "c": "one two"}),
        (Applier.undo, {"a": "one", "b": "two"}),
    ]:
        with monkeypatch.context() as patch, pytest.raises(Killed):
            done = []
            patch.setattr(Folder, "write", fatal(Folder.write, done))
            patch.setattr(Folder, "delete", fatal(Folder.delete, done))
            await action(Applier(api, store), proposed)
        assert {"one", "two"} <= set(" ".join(texts().values()).split())
        assert not (await action(Applier(api, store), proposed)).left_alone
        assert texts() == expected


async def test_a_proposal_is_refused_once_one_of_its_notes_is_edited(
    api, store, proposed, put, texts
):
    put("main/b", "three")
    with pytest.raises(UserError, match=r"main/b\.md has been edited"):
        await Applier(api, store).apply(proposed)
    assert texts() == {"a": "one", "b": "three"}


async def test_after_a_write_that_fails_no_text_is_taken_away(
    api, store, proposed, texts, tmp_path
):
    (tmp_path / "memory/main/c.md").mkdir()
    run = await Applier(api, store).apply(proposed)
    (tmp_path / "memory/main/c.md").rmdir()
    assert texts() == {"a": "one", "b": "two"}
    assert "Could not write main/c.md" in wording.summary(run)


async def test_an_undo_takes_no_text_away_once_a_note_cannot_have_its_own_back(
    api, store, proposed, put, texts
):
    await Applier(api, store).apply(proposed)
    put("main/b", "three")
    run = await Applier(api, store).undo(proposed)
    assert texts() == {"a": "one", "b": "three", "c": "one two"}
    assert list(run.left_alone) == ["main/b.md", "main/c.md"]


def test_a_long_diff_comes_whole_in_a_file():
    text = "".join(f"line {number}\n" for number in range(1000))
    message = wording.message(Run(agent="main", state="done", changes=(Change(A, text, None),)))
    assert len(message.text) < 4000
    assert message.files[0].content.count("\n-line ") == 1000


def test_a_night_begins_at_three():
    assert night_of(datetime(2030, 1, 2, 2, 59)) == night_of(datetime(2030, 1, 1, 3))
    assert night_of(datetime(2030, 1, 2, 3)) == "2030-01-02"
