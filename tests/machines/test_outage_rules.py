"""What a session does while its machine is out of reach, on a clock of our own."""

from dataclasses import replace

import pytest

from gateway.api import Asked, Task, TasksChanged
from gateway.sessions.events import Settled
from gateway.sessions.flapping import Flapping
from gateway.sessions.machine import lifecycle, outage, prompts, stale, timers
from gateway.sessions.staleness import Staleness
from gateway.store.outbox import OutboxMessage
from tests.sessions.simulation import HOUR, MINUTE, Simulation


@pytest.fixture
def sim():
    sim = Simulation()
    sim.session = replace(sim.session, machine="build")
    sim.configure(machine_wait=24 * HOUR)
    return sim


def lose(sim):
    sim.caught_up = False
    sim.do(outage.begin, sim.now)


def regain(sim):
    sim.do(outage.end)
    sim.caught_up = True
    sim.do(timers.restart_clocks)


def wait(sim, seconds):
    """As `MachineWait` does: nothing else acts on a deadline."""
    sim.now += seconds
    sim.do(outage.give_up_overdue)


def said(sim):
    return [message.text for message in sim.of(OutboxMessage)]


def test_an_idle_sessions_chat_is_told_only_once_somebody_waits(sim):
    sim.begin_turn()
    sim.end_turn()
    lose(sim)
    assert (sim.phase, said(sim)) == ("unreachable", ["answer"])
    sim.say()
    assert "Waiting for the machine `build`" in said(sim)[-1]
    assert not sim.typing


def test_a_message_that_has_waited_for_hours_runs_unasked(sim):
    sim.rights = replace(sim.rights, staleness=Staleness(after=HOUR))
    sim.begin_turn()
    sim.end_turn()
    lose(sim)
    sim.say("late")
    wait(sim, 23 * HOUR)
    assert sim.state.held
    regain(sim)
    assert [message.text for message in sim.state.in_flight] == ["late"]


def test_each_message_has_its_own_wait(sim):
    first = sim.say("first")
    lose(sim)
    wait(sim, 20 * HOUR)
    sim.say("second")
    wait(sim, 5 * HOUR)
    assert [(each.keys, each.outcome) for each in sim.of(Settled)] == [([first], "failed")]
    wait(sim, 20 * HOUR)
    assert "second" in said(sim)[-2]
    assert sim.phase == "stopped"


def test_no_grace_runs_meanwhile(sim):
    sim.begin_turn()
    sim.hear(TasksChanged((Task("task", "agent", "the audit"),)))
    sim.end_turn()
    sim.wait(10 * MINUTE)
    lose(sim)
    wait(sim, 5 * HOUR)
    regain(sim)
    sim.wait(4 * MINUTE)
    assert sim.phase == "waiting"
    sim.wait(2 * MINUTE)
    assert sim.state.tasks["task"].expired


def test_stop_takes_back_what_waits(sim):
    sim.say()
    lose(sim)
    sim.do(prompts.stop)
    assert sim.phase == "stopped"
    assert sim.of(OutboxMessage)[-1].edits == sim.of(OutboxMessage)[0].key


def test_a_forgotten_machine_takes_its_work_along_and_says_so(sim):
    sim.begin_turn("the work")
    sim.hear(Asked(id="ask", kind="approval", title="Run it?"))
    lose(sim)
    sim.say("the next")
    sim.do(outage.forgotten)
    [notice] = [text for text in said(sim) if "/new" in text]
    assert "the work" in notice and "the next" in notice
    assert (sim.phase, sim.state.asks, sim.state.messages) == ("stopped", {}, [])


def test_a_stop_is_told_of_without_waiting_for_the_machine(sim):
    sim.begin_turn()
    lose(sim)
    sim.do(lifecycle.end, "shutdown")
    assert any("the gateway was shut down" in text for text in said(sim))
    assert "Nothing here waits" in said(sim)[-1]
    assert not sim.state.messages


def test_an_open_request_does_not_expire_meanwhile(sim):
    sim.begin_turn()
    sim.hear(Asked(id="ask", kind="approval", title="Run it?"))
    timeout = sim.peek().policy.timers.approval_timeout
    lose(sim)
    sim.now += 2 * timeout
    regain(sim)
    sim.wait(timeout - 1)
    assert sim.phase == "asking"
    sim.wait(2)
    assert sim.told("Nobody answered")


@pytest.mark.parametrize("noticed", [True, False])
def test_a_stop_that_has_to_wait_says_so_once(sim, noticed):
    sim.begin_turn()
    if noticed:
        lose(sim)
    sim.do(prompts.stop)
    lose(sim)
    wait(sim, HOUR)
    assert sum("is stopped when the machine `build` is back" in text for text in said(sim)) == 1


def test_a_link_that_never_holds_is_told_of_and_given_up(sim):
    sim.begin_turn("the work")
    sim.caught_up, flapping = False, Flapping()

    def lose_attempts(positions, seconds):
        for position in positions:
            began, sim.now = sim.now, sim.now + seconds
            if since := flapping.lost(position, began, sim.now):
                sim.do(outage.flaps, since)

    lose_attempts(range(10), 5)
    lose_attempts([10] * 10, 5 * MINUTE)
    assert not said(sim)
    lose_attempts([10] * 10, 5)
    [notice] = {message.key: message.text for message in sim.of(OutboxMessage)}.values()
    assert "`build` keeps failing" in notice
    sim.now += 24 * HOUR
    sim.do(stale.discount, 1)  # Between two losses, the turn counts as at work.
    lose_attempts([10], 5)
    assert "Gave up waiting" in said(sim)[-1] and "the work" in said(sim)[-1]
