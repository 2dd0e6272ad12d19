"""What a release's real run stored is read back whole, and its codecs carry on from it."""

import json

import pytest

from gateway.store import sessions
from gateway.store.database import Database
from tests.release import files, replay
from tests.release.compare import lost
from tests.release.examples import CLASSES
from tests.release.private import dump_with_defaults, load

STORED_JSON = """
    SELECT 'session_states.state', state FROM session_states
    UNION ALL SELECT 'inbox.' || kind, body FROM inbox
    UNION ALL SELECT 'outbox.letter', letter FROM outbox
"""


@pytest.fixture
def thaw(release, gateway):
    thaw = files.Thaw(release, gateway)
    thaw.write_files(gateway.root)
    return thaw


def test_the_json_in_every_row_comes_back(thaw, gateway):
    rows = files.query(gateway.state_dir, STORED_JSON)
    assert {place for place, _ in rows} == CLASSES.keys()
    for place, text in rows:
        again = dump_with_defaults(load(CLASSES[place], text))
        assert lost(json.loads(text), json.loads(again), place) == []


def test_every_running_codec_gives_back_its_snapshot(thaw, gateway):
    states = files.live_states(gateway.state_dir)
    assert {s["process"]["backend"] for s in states.values()} == {"claude", "codex", "acp", "pty"}
    for chat, state in states.items():
        again = json.loads(json.dumps(replay.restored(state).snapshot()))
        assert lost(state["process"]["codec"], again, chat) == []


@pytest.mark.parametrize("chat", [*replay.WAITING, *replay.UNREAD])
def test_a_codec_answers_and_ends_its_turn_as_the_release_did(thaw, gateway, chat):
    state, recorded = files.live_states(gateway.state_dir)[chat], thaw.agents[chat]
    outcome = replay.carry_on(replay.restored(state), state, recorded["lines"])
    assert any("TurnEnded" in event for event in outcome["events"])
    assert lost(recorded["outcome"], outcome) == []


async def test_each_session_learns_who_began_it(thaw, gateway):
    firsts = "SELECT session, author, min(id) FROM history WHERE role = 'user' GROUP BY session"
    authors = {session: author for session, author, _ in files.query(gateway.state_dir, firsts)}
    async with Database(gateway.state_dir / "gateway.db") as db:
        listed = await db.read(sessions.listing, archived=None)
    assert authors and {s.record.id: s.record.person for s in listed if s.record.person} == authors
