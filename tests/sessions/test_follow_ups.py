"""Which message a turn follows up, when no message has begun it."""

from gateway.api import Task, TasksChanged, TurnStarted
from gateway.sessions.machine import follow_ups, turns
from gateway.sessions.machine.step import ReplyAdded
from tests.sessions.simulation import MINUTE


def tasks(*names):
    return TasksChanged(tuple(Task(name, "agent", name) for name in names))


def dispatch(sim, *names):
    """Returns the message's key."""
    sim.begin_turn()
    sim.hear(tasks(*names))
    key = sim.state.messages[0].key
    sim.end_turn()
    return key


def replies(sim):
    return [(added.messages, added.reply.text) for added in sim.of(ReplyAdded)]


def test_work_that_a_follow_up_begins_belongs_to_the_first_message(sim):
    first, second = dispatch(sim, "a"), dispatch(sim, "a", "b")
    sim.hear(tasks("b"), TurnStarted(()), tasks("b", "c"))
    sim.do(turns.replied, "call", "nearly", ())
    sim.end_turn("a is done")
    assert first in follow_ups.owed(sim.state)
    sim.hear(tasks("b"), TurnStarted(()))
    sim.end_turn("overloaded", "failed")

    assert replies(sim) == [((first,), text) for text in ("nearly", "a is done", "⚠️ overloaded")]
    assert follow_ups.owed(sim.state) == (second,)


def test_none_is_awaited_past_the_grace_but_a_late_one_counts(sim):
    key = dispatch(sim, "a")
    sim.wait(16 * MINUTE)
    assert not follow_ups.owed(sim.state)
    sim.hear(tasks(), TurnStarted(()))
    sim.end_turn("late")
    assert replies(sim) == [((key,), "late")]


def test_work_that_is_lost_with_its_agent_ends_in_an_error(sim):
    key = dispatch(sim, "a")
    sim.exit()
    [(messages, text)] = replies(sim)
    assert messages == (key,) and "Background work ended with it" in text
    assert not follow_ups.owed(sim.state)
