"""A comment goes back to the inbox when its forwards arrive, unless the agent has acted on it."""

import pytest

from gateway.api import Activity, Capability, Interrupt, Said, ToolStarted, TurnStarted
from gateway.sessions import views
from gateway.sessions.events import Settled
from gateway.sessions.machine import prompts
from gateway.sessions.machine.recall import recall
from gateway.sessions.machine.step import Recalled
from gateway.sessions.message import Message
from gateway.store.outbox import OutboxMessage
from tests.sessions.simulation import FIRST


def comment(sim, **fields):
    return sim.say("fix this", words="fix this", **fields)


def test_a_held_comment_is_never_sent(sim):
    key = comment(sim)
    assert sim.do(recall, key)
    sim.launch()
    assert sim.of(Recalled) == [Recalled((key,))] and not sim.prompted


@pytest.mark.parametrize("started", [False, True])
def test_a_turn_that_has_done_nothing_ends_without_a_word(sim, started):
    sim.launch()
    key = comment(sim)
    if started:
        sim.take_up()
    assert sim.do(recall, key)
    sim.take_up()
    sim.say("comment and forwards")
    assert sim.of(Interrupt) and sim.prompted == ["fix this"]
    sim.end_turn("", "interrupted")
    assert sim.prompted[1:] == ["comment and forwards"] and not sim.told()
    assert key not in [key for settled in sim.of(Settled) for key in settled.keys]


def test_a_recall_is_no_failure_and_its_half_answer_is_not_posted(sim):
    sim.launch()
    for _ in range(2):
        key = comment(sim)
        sim.take_up()
        sim.hear(Said("Fix what?"))
        assert sim.do(recall, key)
        sim.end_turn("", "interrupted")
    assert not sim.told()


def test_a_stop_during_a_recall_is_answered(sim):
    sim.launch()
    key = comment(sim)
    sim.take_up()
    assert sim.do(recall, key) and sim.do(prompts.stop)
    sim.end_turn("", "interrupted")
    assert sim.told() == [prompts.STOPPED]


@pytest.mark.parametrize("case", ["tool", "steering", "unprompted turn", "shell", "command"])
def test_work_is_never_interrupted_for_a_forward(sim, case):
    sim.launch()
    if case == "steering":
        sim.begin_turn()
    elif case == "unprompted turn":
        sim.hear(Activity(True), TurnStarted(()))
    elif case == "shell":
        sim.configure(capabilities=frozenset({Capability.STEER}))
    sim.wait(1)
    key = comment(sim, command=case == "command")
    sim.take_up()
    if case == "tool":
        sim.hear(ToolStarted("1", "Bash"))
    assert not sim.do(recall, key) and not sim.of(Interrupt)


def test_editing_a_held_comment_keeps_its_forwards(sim):
    sim.say("comment and forwards", platform_id="7", other_keys=("forward",))
    edit = Message(key="edit", text="edited", sender=FIRST, platform_id="7")
    assert not sim.do(prompts.revise, edit, "edited")


def test_a_waiting_comment_is_announced_once_and_listed_by_its_own_words(sim):
    sim.begin_turn()
    key = comment(sim, queued=True, private=True)
    assert sim.do(recall, key)
    whole = {"words": "fix this", "other_keys": (key,), "queued": True, "private": True}
    sim.say("[Forwarded] a report\nfix this", **whole)
    first, second = (m.key for m in sim.of(OutboxMessage) if "Queued" in m.text)
    assert first and first == second
    assert [held.excerpt for held in sim.do(views.details).held] == ["fix this"]
