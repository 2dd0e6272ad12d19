"""The rules for a process that is started ahead of a message."""

from dataclasses import replace

import pytest

from gateway.api import (
    AgentStatus,
    Asked,
    Bound,
    ContextLost,
    ModeChanged,
    Notice,
    Ready,
    SetModel,
    SignedOut,
    Titled,
    TurnStarted,
)
from gateway.sessions.machine import early_start, prompts, settings, timers
from gateway.sessions.machine.step import Step
from tests.sessions.simulation import FIRST, SECOND

REPORTS = (
    Bound("unsaved"),
    Notice("A hook says hello."),
    Titled("New session"),
    AgentStatus(model="large"),
    AgentStatus(broken_servers={"tickets": "It is down."}),
)


def has_used(sim, conversation="saved"):
    sim.begin_turn()
    sim.hear(Bound(conversation))
    sim.end_turn()
    sim.exit()
    sim.effects.clear()
    sim.requests.clear()


@pytest.mark.parametrize("ready", [True, False])
def test_an_unused_process_ends_soon_and_leaves_no_trace(sim, ready):
    record = sim.session
    sim.launch(ready, early_for=FIRST)
    sim.hear(*REPORTS)
    assert (sim.phase, sim.typing, timers.is_evictable(sim.peek())) == ("idle", False, True)
    sim.wait(early_start.UNUSED_TIMEOUT - 1)
    sim.do(timers.restart_clocks)
    assert not sim.stop_reason
    sim.wait(1)
    assert sim.stop_reason == "idle"
    sim.exit("stopped")
    assert (sim.effects, sim.session, sim.state.used_at) == ([], record, 0)
    assert sim.state.status == AgentStatus()


def test_a_message_takes_it_up_with_all_that_it_has_reported(sim):
    sim.launch(early_for=FIRST)
    sim.hear(*REPORTS)
    sim.do(settings.choose, model="small")
    assert not sim.requests
    sim.say("hello")
    assert not timers.is_evictable(sim.peek())
    sim.wait(0)
    assert sim.requests[0] == SetModel("small") and sim.prompted == ["hello"]
    assert sim.session.resume_id == "unsaved" and sim.told("A hook") and sim.told("tickets")
    sim.take_up()
    sim.end_turn()
    sim.wait(2 * early_start.UNUSED_TIMEOUT)
    assert not sim.stop_reason


@pytest.mark.parametrize(
    "trouble",
    [
        ContextLost("gone"),
        SignedOut(),
        ModeChanged("plan"),
        Asked("sign-in", "approval", "Sign in"),
        TurnStarted(()),
    ],
)
def test_trouble_ends_it_without_a_word(sim, trouble):
    has_used(sim)
    record = sim.session
    sim.launch(early_for=FIRST)
    sim.hear(trouble)
    assert sim.stop_reason and sim.phase == "idle"
    sim.exit("stopped")
    assert (sim.effects, sim.session) == ([], record)


def test_a_message_outlasts_its_crash_but_not_that_of_a_process_it_has_taken_up(sim):
    sim.launch(ready=False, early_for=FIRST)
    sim.say()
    sim.exit()
    assert sim.state.held and not sim.told()
    sim.do(prompts.stop)
    sim.launch(ready=False, early_for=FIRST)
    sim.say()
    sim.wait(0)
    sim.exit()
    assert sim.told("could not start") and not sim.state.messages


def test_a_conversation_that_cannot_be_resumed_is_given_up_only_for_a_message(sim):
    has_used(sim)
    sim.launch(ready=False, resumed=False, early_for=FIRST)
    sim.hear(Bound("another"), Ready())
    assert sim.session.resume_id == "saved" and not sim.told()
    sim.say()
    sim.wait(0)
    assert sim.session.resume_id == "another" and len(sim.told("context is lost")) == 1


@pytest.mark.parametrize("change", ["config", "mode", "chat", "person"])
def test_one_that_no_longer_fits_is_ended_unbound(sim, change):
    sim.launch(early_for=FIRST)
    sim.hear(Bound("unsaved"))
    if change == "config":
        sim.configure(fingerprint="new")
    elif change == "mode":
        sim.configure(permissions="bypass")
    elif change == "chat":
        sim.current = False
        sim.configure()
    else:
        sim.say(sender=SECOND)
    sim.wait(0)
    assert sim.stop_reason
    sim.exit("stopped")
    assert not (sim.session.resume_id or sim.told() or sim.prompted)
    assert len(sim.state.held) == (change == "person")


def test_a_fork_or_a_terminals_conversation_is_not_read_before_its_first_message(sim):
    blank = sim.session
    assert early_start.is_wanted(sim.peek(), FIRST.id)
    for borrowed in ({"forked_from": "original"}, {"resume_id": "from-a-terminal"}):
        sim.session = replace(blank, **borrowed)
        assert not early_start.is_wanted(sim.peek(), FIRST.id)
    has_used(sim, "from-a-terminal")
    sim.do(Step.update, forked_from="original")
    assert early_start.is_wanted(sim.peek(), FIRST.id)
