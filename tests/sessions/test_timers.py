"""Which time counts towards a deadline, and what restarts a turn's clock."""

import pytest

from gateway.api import (
    Asked,
    Bound,
    Heartbeat,
    Interrupt,
    McpReply,
    McpRequest,
    Ready,
    TaskProgress,
    TextDelta,
    Titled,
    ToolEnded,
    ToolStarted,
    ToolUpdated,
    UsageWarning,
)
from gateway.sessions.events import Settled
from gateway.sessions.machine import asks, timers
from gateway.sessions.machine.transition import reply_to_tool
from tests.sessions.simulation import FIRST, HOUR, MINUTE
from tests.sessions.test_background import dispatch, tasks


def ask(sim, name="ask"):
    sim.hear(Asked(name, "approval", "Run", background=True))


def allow(sim, name="ask"):
    sim.do(asks.pressed, sim.state.asks[name].token, "allow", FIRST, True)


def wait_for_a_person(sim, seconds):
    ask(sim)
    sim.wait(seconds)
    allow(sim)


def sleep(sim, seconds):
    sim.sleep(seconds)


def sleep_while_asking(sim, seconds):
    ask(sim)
    sim.wait(seconds / 4)
    sim.sleep(seconds / 2)
    sim.wait(seconds / 4)
    allow(sim)


def ask_twice_at_once(sim, seconds):
    ask(sim, "first")
    sim.wait(seconds / 2)
    wait_for_a_person(sim, seconds / 4)
    sim.wait(seconds / 4)
    allow(sim, "first")


each_pause = pytest.mark.parametrize(
    "pause", [wait_for_a_person, sleep, sleep_while_asking, ask_twice_at_once]
)


def happens_in(sim, seconds, happened):
    sim.wait(seconds - 1)
    assert not happened()
    sim.wait(2)
    assert happened()


@each_pause
@pytest.mark.parametrize("seconds", [2 * MINUTE, 9 * HOUR])
@pytest.mark.parametrize(("kind", "lasts"), [("agent", 0), ("monitor", HOUR)])
def test_a_pause_uses_up_no_grace(sim, pause, seconds, kind, lasts):
    dispatch(sim, "a", kind=kind, lasts=lasts)
    began = sim.now
    sim.configure(fingerprint="new")
    sim.wait(5 * MINUTE)
    pause(sim, seconds)
    assert not sim.told("No longer waiting") and sim.state.tasks["a"].started_at == began
    happens_in(sim, 10 * MINUTE + lasts, lambda: sim.stop_reason)


@each_pause
def test_a_pause_brings_eviction_no_nearer(sim, pause):
    dispatch(sim, "a")
    sim.wait(HOUR)
    pause(sim, 9 * HOUR)
    sim.wait(1)
    assert sim.phase == "idle" and not timers.is_evictable(sim.peek())
    happens_in(sim, 3 * HOUR - 1, lambda: sim.stop_reason)


def test_what_begins_during_a_pause_gains_only_the_rest_of_it(sim):
    dispatch(sim, "a")
    ask(sim)
    sim.wait(2 * HOUR)
    sim.hear(tasks("b"))
    sim.wait(HOUR)
    allow(sim)
    happens_in(sim, 15 * MINUTE, lambda: sim.told("job b"))
    happens_in(sim, 4 * HOUR - 15 * MINUTE - 1, lambda: sim.stop_reason)


def test_a_request_that_times_out_has_used_up_no_grace(sim):
    dispatch(sim, "a")
    ask(sim)
    happens_in(sim, 24 * HOUR + 15 * MINUTE, lambda: sim.told("job a"))


def test_a_restart_of_the_gateway_leaves_the_grace_as_it_was(sim):
    dispatch(sim, "a")
    sim.now += 10 * MINUTE
    sim.do(timers.restart_clocks)
    happens_in(sim, 5 * MINUTE, lambda: sim.told("job a"))


@each_pause
def test_a_pause_stops_a_turns_clock_without_restarting_it(sim, pause):
    sim.begin_turn()
    sim.wait(6 * MINUTE)
    pause(sim, 8 * HOUR)
    happens_in(sim, 4 * MINUTE, lambda: sim.of(Interrupt))


@pytest.mark.parametrize(
    "event",
    [
        TaskProgress("a"),
        tasks("a", "b"),
        Titled("title"),
        Ready(),
        TextDelta(""),
        UsageWarning("weekly limit"),
    ],
)
def test_what_is_not_the_turns_own_does_not_restart_its_clock(sim, event):
    dispatch(sim, "a")
    sim.begin_turn()
    sim.wait(9 * MINUTE)
    sim.hear(event)
    happens_in(sim, MINUTE, lambda: sim.of(Interrupt))
    sim.end_turn("", "interrupted")
    assert sim.told("silent for 10 min") and "a" in sim.state.tasks and not sim.stop_reason


def call_the_gateway(sim, seconds):
    sim.hear(McpRequest("1", {"method": "tools/call"}, "call"))
    sim.wait(seconds)
    sim.do(reply_to_tool, McpReply("1", {}))


def test_a_sub_agents_use_of_the_gateways_tools_hides_no_stalled_turn(sim):
    dispatch(sim, "a")
    sim.begin_turn()
    for _ in range(2):
        call_the_gateway(sim, 5 * MINUTE + 1)
    assert sim.of(Interrupt)


def test_a_turn_that_waits_for_one_of_the_gateways_tools_is_not_silent(sim):
    sim.begin_turn()
    call_the_gateway(sim, HOUR)
    happens_in(sim, 10 * MINUTE, lambda: sim.of(Interrupt))


def test_a_quiet_tool_call_is_not_silence(sim):
    sim.begin_turn()
    sim.hear(ToolStarted("1", "Bash", "make test"))
    sim.wait(3 * HOUR)
    sim.hear(ToolEnded("1"))
    happens_in(sim, 10 * MINUTE, lambda: sim.told("silent") or sim.of(Interrupt))


@each_pause
def test_a_tool_call_that_never_ends_is_given_up_and_named(sim, pause):
    sim.begin_turn()
    sim.hear(ToolStarted("1", "Bash", "make test"))
    sim.wait(HOUR)
    sim.hear(Heartbeat())
    pause(sim, 9 * HOUR)
    happens_in(sim, 3 * HOUR + 10 * MINUTE, lambda: sim.of(Interrupt))
    sim.end_turn("", "interrupted")
    assert sim.told("“make test” had not finished after 4 h")


def test_a_call_that_is_left_running_hides_no_stalled_turn(sim):
    sim.begin_turn()
    sim.hear(ToolStarted("1", "Shell", "make test"))
    sim.hear(ToolUpdated("1", "make test", max_wait=5 * MINUTE))
    for _ in range(20):
        sim.wait(14 * MINUTE)
        sim.hear(Heartbeat())
    happens_in(sim, 15 * MINUTE, lambda: sim.of(Interrupt))
    sim.end_turn("", "interrupted")
    assert sim.told("silent for 10 min, so")


def test_a_lively_tool_call_is_never_cut(sim):
    sim.begin_turn()
    sim.hear(ToolStarted("1", "Agent", "audit"))
    for _ in range(40):
        sim.wait(9 * MINUTE)
        sim.hear(Heartbeat())
    assert not sim.of(Interrupt)


def test_a_call_left_over_from_an_earlier_turn_pauses_nothing(sim):
    sim.begin_turn()
    sim.hear(ToolStarted("1", "Bash"))
    sim.end_turn()
    sim.begin_turn()
    happens_in(sim, 10 * MINUTE, lambda: sim.of(Interrupt))


@pytest.mark.parametrize("listed_at", [1, 2])
def test_a_dispatch_with_task_events_counts_once(sim, listed_at):
    events = [ToolStarted("1", "Agent", "audit", dispatches="agent"), ToolEnded("1")]
    events.insert(listed_at, tasks("a"))
    sim.begin_turn()
    sim.hear(*events)
    assert list(sim.state.tasks) == ["a"]
    sim.hear(tasks(), ToolStarted("2", "Agent", dispatches="agent"), ToolEnded("2"))
    assert not sim.state.tasks


def test_an_agent_that_lists_only_its_shells_still_has_its_dispatches_counted(sim):
    sim.begin_turn()
    sim.hear(ToolStarted("1", "Agent", dispatches="agent"), ToolEnded("1"))
    sim.hear(tasks("a", kind="shell"))
    assert list(sim.state.tasks) == ["1", "a"]


def crash(sim, times):
    for _ in range(times):
        sim.wait(5 * MINUTE)
        sim.exit(stderr="out of memory")
        if sim.state.messages:
            sim.launch()
            sim.take_up()


@pytest.mark.parametrize("prompted", [True, False])
def test_slow_crashes_count_too(sim, prompted):
    sim.begin_turn()
    sim.hear(Bound("conversation"))
    if not prompted:
        sim.end_turn()
        sim.take_up()
    crash(sim, 3)
    assert sim.phase == "stopped" and "out of memory" in sim.told("3 times")[0]


def test_a_queued_message_does_not_inherit_the_crashes_of_the_one_before(sim):
    sim.begin_turn()
    sim.hear(Bound("conversation"))
    sim.say("next", queued=True)
    crash(sim, 2)
    sim.end_turn()
    sim.take_up()
    crash(sim, 2)
    assert not sim.told("3 times")
    crash(sim, 1)
    assert sim.told("3 times")


def test_only_the_message_that_crashes_its_agent_is_given_up(sim):
    sim.begin_turn("the poison")
    sim.hear(Bound("conversation"))
    harmless = sim.say("harmless", queued=True)
    crash(sim, 3)
    [notice] = sim.told("3 times")
    assert "the poison" in notice and "stays stopped" not in notice and "gateway" not in notice
    sim.end_turn()
    assert sim.of(Settled)[-1] == Settled([harmless], "done", "answer")


@pytest.mark.parametrize("cause", ["idle", "settings"])
def test_the_end_of_a_resting_agent_is_no_use_of_its_session(sim, cause):
    sim.begin_turn()
    sim.wait(MINUTE)
    sim.end_turn()
    used_at = sim.now
    sim.wait(sim.policy.timers.idle_timeout + 1 if cause == "idle" else MINUTE)
    sim.configure(fingerprint="reloaded")
    assert sim.stop_reason == cause
    sim.exit("stopped")
    assert sim.state.used_at == used_at
