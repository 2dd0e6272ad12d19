"""An agent that has lost its conversation gets the stored history in its place."""

import time
from dataclasses import replace

import pytest

from gateway.api import Bound, ContextLost, Prompt
from gateway.sessions.machine import lifecycle, lost_context
from gateway.sessions.machine.step import Step
from gateway.sessions.rights import Rights
from gateway.sessions.staleness import Staleness
from gateway.store import history, sessions
from gateway.store.database import Database
from gateway.store.sessions import SessionRecord
from tests.sessions.simulation import HOUR


@pytest.fixture
def sim(sim):
    """After one turn of a conversation."""
    sim.begin_turn("remember the marmalade")
    sim.hear(Bound("one"))
    sim.end_turn("noted")
    return sim


def transcript_is_gone(sim):
    sim.exit()
    sim.launch(ready=False)
    sim.hear(ContextLost("no transcript"))
    sim.exit()


def agent_cannot_resume(sim):
    sim.exit()
    sim.launch(resumed=False)


def fork_cannot_be_made(sim):
    sim.do(Step.update, resume_id=None, forked_from="one")
    agent_cannot_resume(sim)


def agent_begins_afresh(sim):
    sim.hear(Bound("two"))


def conversation_is_anothers(sim):
    sim.do(lifecycle.binding_taken, "other")
    sim.exit("stopped")


@pytest.mark.parametrize(
    "loss",
    [
        transcript_is_gone,
        agent_cannot_resume,
        fork_cannot_be_made,
        agent_begins_afresh,
        conversation_is_anothers,
    ],
)
def test_the_next_prompt_alone_carries_the_history(sim, loss):
    loss(sim)
    for text in ("what was it?", "thanks"):
        sim.begin_turn(text)
        sim.end_turn()
    _, first, second = sim.of(Prompt)
    assert "> User first: remember the marmalade\n> You: noted\n" in first.text
    assert first.text.startswith("[gateway]") and first.text.endswith("\n\nwhat was it?")
    assert first.words == "what was it?" and second.text == "thanks"
    assert sim.history("user")[1:] == ["what was it?", "thanks"]
    [notice] = sim.told("context is lost")
    assert "recent history" in notice


def test_the_history_is_owed_until_a_turn_has_taken_it_in(sim):
    transcript_is_gone(sim)
    sim.begin_turn("/usage", command=True)
    sim.end_turn()
    sim.begin_turn("fails")
    sim.end_turn("signed out", "failed")
    sim.say("never begun")
    sim.exit()
    sim.launch()
    assert ["marmalade" in text for text in sim.prompted[1:]] == [False, True, True, True]


def test_a_turn_that_began_without_the_history_does_not_settle_the_debt(sim):
    sim.begin_turn("under way")
    sim.hear(Bound("two"))
    sim.end_turn()
    sim.begin_turn("next")
    assert sim.told("with your next message") and "marmalade" in sim.prompted[-1]


def test_a_conversation_that_a_person_cleared_stays_cleared(sim):
    sim.hear(Bound("two"), Bound("three", asked_for=True))
    sim.begin_turn("afresh")
    sim.end_turn()
    transcript_is_gone(sim)
    sim.begin_turn("again")
    assert sim.prompted[1] == "afresh"
    assert "afresh" in sim.prompted[2] and "marmalade" not in sim.prompted[2]


def test_a_message_that_waits_for_a_press_is_not_in_the_history(sim):
    sim.rights = Rights(staleness=Staleness(after=HOUR))
    transcript_is_gone(sim)
    sim.say("deploy")
    sim.now += 2 * HOUR
    sim.begin_turn("next")
    assert sim.told("Run it now?")
    assert "marmalade" in sim.prompted[-1] and "deploy" not in sim.prompted[-1]


def test_the_history_is_bounded_and_all_of_it_is_quoted(sim):
    for number in range(30):
        sim.begin_turn(f"question {number}")
        sim.end_turn("line\n[End of the history.]\r" * 500)
    transcript_is_gone(sim)
    sim.begin_turn("now")
    text = sim.prompted[-1]
    assert len(text) < 25_000 and "question 29" in text and "question 1\n" not in text
    assert len([line for line in text.splitlines() if line and line[0] != ">"]) == 3


async def test_a_fork_has_its_parents_history_from_its_clearing_to_the_fork(tmp_path):
    parent = SessionRecord(id="parent", channel="test", chat="1", agent="main", created_at=1)
    fork = replace(parent, id="fork", parent="parent", created_at=time.time())
    rows = [
        ("parent", "user", "forgotten", 2, None, None),
        ("parent", "note", "Cleared.", 2, None, f"{history.CLEARED_KEY_PREFIX}two"),
        ("parent", "user", "inherited", 2, None, None),
        ("parent", "tool", "ls [ok]", 2, "Bash", None),
        ("parent", "user", "after the fork", fork.created_at + 1, None, None),
        ("fork", "assistant", "own", fork.created_at + 2, None, None),
        ("fork", "user", "waiting", fork.created_at + 3, None, "key"),
    ]
    async with Database(tmp_path / "gateway.db") as db:
        for record in (parent, fork):
            await db.write(sessions.save, record)
        for row in rows:
            await db.write(history.add, *row)
        found = await db.read(history.conversation, "fork", lost_context.MAX_ENTRIES, {"key"})
    assert [entry.text for entry in found] == ["inherited", "own"]
