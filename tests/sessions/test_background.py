import pytest

from gateway.api import (
    Activity,
    SetModel,
    SetPermissions,
    Task,
    TaskProgress,
    TasksChanged,
    TextDelta,
    ToolEnded,
    ToolStarted,
    TurnStarted,
)
from gateway.sessions.machine import timers
from gateway.sessions.machine.step import TaskExpired
from tests.sessions.simulation import HOUR, MINUTE


def tasks(*names, kind="agent", lasts=0):
    return TasksChanged(tuple(Task(name, kind, f"job {name}", lasts) for name in names))


def dispatch(sim, *names, **options):
    sim.begin_turn()
    sim.hear(tasks(*names, **options))
    sim.end_turn()


def test_the_first_of_three_tasks_to_finish_leaves_two_protected(sim):
    dispatch(sim, "a", "b", "c")
    sim.hear(tasks("b", "c"))
    sim.begin_turn("a new message clears none")
    sim.end_turn()
    assert (sim.phase, sim.typing, list(sim.state.tasks)) == ("waiting", True, ["b", "c"])


def test_an_expiry_ends_typing_is_told_once_and_kills_nothing(sim):
    dispatch(sim, "a")
    sim.wait(15 * MINUTE - 1)
    assert sim.typing
    sim.wait(2)
    assert (sim.phase, sim.typing, sim.stop_reason) == ("idle", False, None)

    sim.hear(TaskProgress("a"))
    assert sim.typing
    sim.wait(20 * MINUTE)
    assert len(sim.told("job a")) == len(sim.of(TaskExpired)) == 1

    sim.hear(tasks(), TurnStarted())
    sim.end_turn("late result")
    assert sim.told("late result")


def test_listing_a_task_again_does_not_extend_its_grace(sim):
    dispatch(sim, "a")
    sim.wait(10 * MINUTE)
    sim.hear(tasks("a", "b"))
    sim.wait(6 * MINUTE)
    assert [event.task for event in sim.of(TaskExpired)] == ["a"]
    assert sim.phase == "waiting"


def test_progress_renews_the_grace_for_four_hours_at_most(sim):
    dispatch(sim, "a")
    for _ in range(23):
        sim.wait(10 * MINUTE)
        sim.hear(TaskProgress("a"))
        assert sim.phase == "waiting"
    sim.wait(11 * MINUTE)
    sim.hear(TaskProgress("a"))
    assert sim.phase == "idle"


def test_without_task_events_a_finished_dispatch_counts_until_the_next_turn(sim):
    sim.begin_turn()
    sim.hear(TextDelta("Agent"), ToolStarted("1", "Bash"), ToolEnded("1"))
    sim.hear(ToolStarted("2", "Agent", "audit", dispatches="agent"))
    assert not sim.state.tasks
    sim.hear(ToolEnded("2"))
    sim.end_turn()
    assert (sim.phase, sim.typing) == ("waiting", True)
    sim.begin_turn()
    assert not sim.state.tasks


@pytest.mark.parametrize(
    ("kind", "lasts", "protected_for"),
    [
        ("shell", 0, 15 * MINUTE),
        ("monitor", HOUR, HOUR + 15 * MINUTE),
        ("wakeup", 6 * HOUR, 6 * HOUR),
        ("wakeup", 99 * HOUR, 24 * HOUR),
    ],
)
def test_quiet_kinds_of_task_hold_off_a_restart_without_typing(sim, kind, lasts, protected_for):
    dispatch(sim, "a", kind=kind, lasts=lasts)
    sim.configure(fingerprint="new")
    sim.wait(protected_for - 1)
    assert (sim.phase, sim.typing, sim.stop_reason) == ("waiting", False, None)
    sim.wait(3 * MINUTE)
    assert sim.stop_reason == "settings"


def test_a_deferred_restart_waits_out_the_gap_before_a_follow_up(sim):
    dispatch(sim, "a")
    sim.configure(fingerprint="new")
    sim.hear(tasks())
    sim.wait(0.2)
    sim.hear(Activity(True), TurnStarted())
    sim.wait(5)
    sim.say("for the new process", queued=True)
    sim.end_turn("follow-up")
    assert sim.stop_reason is None
    sim.wait(0.3)
    assert sim.stop_reason == "settings" and "for the new process" not in sim.prompted

    sim.exit("stopped")
    sim.launch()
    assert sim.prompted[-1] == "for the new process"


def test_a_restart_that_ends_an_expired_task_says_which_and_why(sim):
    dispatch(sim, "a")
    sim.hear(Activity(True))
    sim.configure(fingerprint="new")
    sim.wait(16 * MINUTE)
    sim.exit("stopped")
    assert "job a" in sim.told("settings changed")[0]


def test_model_and_permissions_apply_without_a_restart_except_for_bypass(sim):
    sim.begin_turn()
    sim.end_turn()
    sim.configure(model="other", permissions="plan")
    sim.wait(1)
    assert sim.requests[-2:] == [SetModel("other"), SetPermissions("plan")]
    assert sim.stop_reason is None
    sim.configure(permissions="bypass")
    assert sim.stop_reason == "settings"


def test_an_idle_agent_is_stopped_after_half_an_hour_without_a_word(sim):
    sim.begin_turn()
    sim.end_turn()
    sim.wait(30 * MINUTE - 1)
    assert sim.stop_reason is None
    sim.wait(2)
    assert sim.stop_reason == "idle"
    sim.exit("stopped")
    assert (sim.phase, sim.told()) == ("stopped", ["answer"])


def test_a_silent_task_spares_its_agent_until_it_is_four_hours_old(sim):
    dispatch(sim, "a")
    sim.wait(4 * HOUR - 1)
    sim.do(timers.evict)
    assert sim.stop_reason is None
    sim.wait(2)
    sim.exit("stopped")
    assert "job a" in sim.told("idle for too long")[0]


def test_an_agent_that_dies_clears_its_tasks_and_typing(sim):
    dispatch(sim, "a")
    sim.exit()
    assert (sim.phase, sim.typing, sim.state.tasks) == ("stopped", False, {})
    assert sim.told("job a")


@pytest.mark.parametrize("cause", ["lost", "exited", "shutdown"])
@pytest.mark.parametrize("during_a_turn", [False, True])
def test_an_exit_between_a_tasks_end_and_its_report_is_told(sim, cause, during_a_turn):
    dispatch(sim, "a")
    if during_a_turn:
        sim.begin_turn()
    sim.hear(tasks())
    if during_a_turn:
        sim.end_turn()
    sim.exit(cause)
    (notice,) = sim.told("job a")
    assert notice.startswith("⚠️") and "may not have been reported" in notice


@pytest.mark.parametrize("reported", [False, True])
def test_an_exit_after_the_report_or_the_time_for_it_is_no_news(sim, reported):
    dispatch(sim, "a")
    sim.hear(tasks())
    if reported:
        sim.hear(TurnStarted())
        sim.end_turn("the report")
    else:
        sim.wait(1)
    sim.exit("lost")
    assert not sim.told("⚠️")
