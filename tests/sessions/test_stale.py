"""Messages that grow old in a session."""

from dataclasses import replace

import pytest

from gateway.api import McpRequest, UserError
from gateway.sessions.events import Settled
from gateway.sessions.machine import access, lifecycle, prompts, stale
from gateway.sessions.rights import Rights
from gateway.sessions.staleness import Staleness
from gateway.store.outbox import OutboxMessage
from tests.sessions.simulation import FIRST, HOUR, SECOND


@pytest.fixture(autouse=True)
def _stale_after_an_hour(sim):
    sim.rights = Rights(staleness=Staleness(after=HOUR))


def press(sim, run, by=FIRST):
    card = [message for message in sim.of(OutboxMessage) if message.buttons][-1]
    sim.do(access.decide_parked, card.buttons[0][0].data.split()[-2], run, by, False)


def park(sim):
    sim.begin_turn("first")
    key = sim.say("deploy", queued=True)
    sim.now += 2 * HOUR
    sim.end_turn()
    return key


def test_an_old_held_message_waits_for_its_sender(sim):
    park(sim)
    assert sim.prompted == ["first"] and not sim.typing
    assert sim.told("Run it now?") == ["This has been waiting for 2 h. Run it now?\n`deploy`"]
    with pytest.raises(UserError, match="Only its sender"):
        press(sim, run=True, by=SECOND)
    press(sim, run=True)
    assert sim.prompted == ["first", "deploy"]
    with pytest.raises(UserError, match="expired"):
        press(sim, run=True)


@pytest.mark.parametrize("way", [lambda sim: press(sim, False), lambda sim: sim.do(prompts.reset)])
def test_a_parked_message_that_is_given_up_is_settled(sim, way):
    key = park(sim)
    way(sim)
    assert sim.of(Settled)[-1].keys == [key] and not sim.state.parked


def test_waiting_behind_a_turn_at_work_ages_no_message(sim):
    sim.begin_turn("first")
    sim.say("deploy", queued=True)
    sim.now += 2 * HOUR
    sim.do(stale.discount, 2 * HOUR)
    sim.end_turn()
    assert sim.prompted == ["first", "deploy"]


def test_an_old_deferred_prompt_asks_when_the_next_message_comes(sim):
    sim.say("completion", deferrable=True)
    sim.do(lifecycle.not_started, "no binary")
    sim.now += 2 * HOUR
    sim.begin_turn("next")
    assert sim.prompted == ["next"] and "completion" in sim.told("Run it now?")[0]


def test_over_http_an_old_message_fails_as_nobody_can_be_asked(sim):
    sim.session = replace(sim.session, channel="api")
    key = park(sim)
    settled = sim.of(Settled)[-1]
    assert (settled.keys, settled.outcome) == ([key], "failed") and "again" in settled.answer


def test_after_a_restore_all_that_has_not_begun_asks_whatever_its_age(sim):
    sim.begin_turn("begun")
    sim.say("sent")
    sim.say("held", queued=True)
    sim.hear(McpRequest("1", {}))
    sim.now += 1
    sim.rights = Rights(staleness=Staleness(after=HOUR, restored_at=sim.now))
    sim.do(stale.forget_restored_calls)
    assert not sim.state.tool_requests
    sim.exit(cause="lost")
    assert [text.split("`")[1] for text in sim.told("from a backup")] == ["sent", "held"]
    assert "begun" in sim.told("Interrupted")[0] and not sim.state.messages
    press(sim, run=True)
    sim.launch()
    assert sim.prompted[-1] == "held"
