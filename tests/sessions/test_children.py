"""A parent's and a child's rules, on the simulated clock."""

from dataclasses import replace

import pytest

from gateway.api import (
    AgentStatus,
    Answer,
    Asked,
    ChildReport,
    Interrupt,
    Said,
    Task,
    TasksChanged,
    UserError,
)
from gateway.contract.settings import Confinement
from gateway.sessions.events import TurnFinished
from gateway.sessions.machine import access, children, follow_ups, prompts, reports, timers
from gateway.sessions.machine.reports import Progress
from gateway.sessions.message import Message
from gateway.sessions.staleness import Staleness
from gateway.store.ceiling import Ceiling
from tests.sessions.simulation import FIRST, HOUR, MINUTE


def follow(sim, *, paused=False, heard_at=0):
    progress = Progress(description="job", note="", paused=paused, heard_at=heard_at)
    sim.do(children.follow, {"child": progress}, ())


@pytest.fixture
def parent(sim):
    sim.begin_turn()
    follow(sim)
    sim.end_turn()
    sim.wait(1)
    return sim


@pytest.fixture
def child(sim):
    sim.session, sim.current = replace(sim.session, child_of="parent", request="origin"), False
    return sim


def limit(sim, **ceiling):
    sim.do(lambda step: step.update(ceiling=Ceiling(**ceiling)))


def test_a_parent_gives_up_its_slot_and_waits_on(parent):
    parent.do(timers.evict)
    assert parent.stop_reason == "room"
    parent.exit("stopped")
    assert (parent.phase, parent.typing, parent.told("⚠️")) == ("waiting", True, [])


def test_a_child_holds_off_a_restart_and_idleness_only_within_its_grace(parent):
    parent.configure(fingerprint="new")
    for _ in range(4):
        parent.wait(10 * MINUTE)
        follow(parent, heard_at=parent.now)
    assert (parent.phase, parent.stop_reason) == ("waiting", None)
    parent.wait(children.next_expiry(parent.peek()) - parent.now)
    follow(parent)
    assert parent.told("No longer waiting for “job”")
    assert (parent.typing, parent.stop_reason) == (False, "settings")


def test_a_child_that_waits_for_a_person_uses_no_grace(parent):
    follow(parent, paused=True)
    parent.wait(5 * HOUR)
    follow(parent, paused=True)
    assert (parent.phase, parent.typing) == ("waiting", False)
    follow(parent)
    assert parent.typing
    assert children.next_expiry(parent.peek()) == parent.now + 15 * MINUTE


def test_the_answer_to_a_report_follows_up_the_message_that_began_the_child(parent):
    [asked] = follow_ups.awaited(parent.state)
    parent.do(children.wake, "child", Message(key="report", text="done", sender=FIRST), "gateway")
    parent.do(children.follow, {}, ())
    assert follow_ups.awaited(parent.state) == (asked,)
    parent.take_up()
    assert parent.state.turn.follows == (asked,)
    parent.end_turn()
    assert not follow_ups.awaited(parent.state)


def test_a_child_reports_once_its_own_background_work_is_done(child):
    child.begin_turn()
    child.hear(TasksChanged((Task("t", "agent", "audit"),)))
    child.end_turn("under way")
    child.wait(MINUTE)
    assert not child.of(ChildReport)
    child.hear(TasksChanged(()))
    child.take_up()
    child.end_turn("all done")
    child.wait(MINUTE)
    [report] = child.of(ChildReport)
    assert (report.text, report.outcome) == ("under way\n\nall done", "done")
    assert (report.requester, child.told()) == (FIRST, [])
    assert child.do(reports.progress).note == "finished"
    child.do(reports.acknowledge, report.id)
    assert (child.do(reports.progress), child.stop_reason) == (None, "closed")


def test_a_stopped_child_reports_its_last_words_and_what_it_used(child):
    child.begin_turn()
    child.hear(Said("half way"))
    assert child.do(reports.stop, "Enough.")
    assert not child.do(reports.stop, "Again.")
    assert child.stop_reason is None
    child.end_turn("", "interrupted")
    assert child.of(TurnFinished) and child.stop_reason == "closed"
    child.exit("stopped")
    [report] = child.of(ChildReport)
    assert (report.text, report.outcome, child.told()) == ("half way\n\nEnough.", "interrupted", [])


def test_a_long_report_keeps_its_beginning_and_its_end(child):
    child.begin_turn()
    child.end_turn(f"first {'x' * 100_000} last")
    child.wait(1)
    [report] = child.of(ChildReport)
    assert report.text.startswith("first") and report.text.endswith("last")
    assert report.text.count("[…]") == 1 and len(report.text) < 31_000


def test_a_waiting_task_never_grows_stale_but_does_not_outlast_a_restore(child):
    child.rights = replace(child.rights, staleness=Staleness(after=HOUR))
    child.say()
    child.wait(2 * HOUR)
    child.configure()
    assert child.state.held
    child.rights = replace(child.rights, staleness=Staleness(restored_at=child.now))
    child.configure()
    [report] = child.of(ChildReport)
    assert report.outcome == "failed" and "restored from a backup" in report.text


def test_no_approved_plan_lifts_a_child_above_its_ceiling(child):
    limit(child, permissions="plan")
    child.begin_turn()
    child.hear(Asked(id="plan", kind="plan", title="Plan", detail="steps", offers_edits=True))
    [ask] = child.state.asks.values()
    assert not ask.asked.offers_edits
    with pytest.raises(UserError, match="no looser mode than plan"):
        child.do(access.answer, ask.token, "allow", FIRST, True, str)


def test_a_read_only_child_is_denied_what_it_asks(child):
    limit(child, read_only=True)
    child.begin_turn()
    child.hear(Asked(id="plan", kind="plan", title="Plan", detail="the findings"))
    child.end_turn("that is all")
    child.wait(1)
    assert [answer.decision for answer in child.of(Answer)] == ["deny"]
    assert (child.of(ChildReport)[0].text, child.told()) == ("the findings\n\nthat is all", [])


def test_a_child_that_a_reload_leaves_less_confined_takes_no_prompt(child):
    limit(child, sandbox_grants=())
    child.configure(confine=Confinement(network=("example.org",)))
    child.say()
    [report] = child.of(ChildReport)
    assert report.outcome == "failed" and "less confined" in report.text


def test_a_childs_quiet_command_is_awaited_past_its_grace(child):
    child.begin_turn()
    child.hear(TasksChanged((Task("t", "shell", "build"),)))
    child.end_turn("building")
    child.wait(3 * HOUR)
    assert (child.of(ChildReport), child.stop_reason) == ([], None)
    child.wait(2 * HOUR)
    child.exit("stopped")
    [report] = child.of(ChildReport)
    assert report.outcome == "failed" and "ended with it: “build”" in report.text


def test_stop_keeps_a_report_that_waits_for_the_agent(sim):
    report = Message(key="report", text="found", queued=True, deferrable=True)
    sim.do(children.wake, "child", report, "gateway")
    assert sim.do(prompts.stop)
    assert sim.phase == "stopped" and sim.told("with your next message")
    sim.begin_turn("go on")
    assert sim.prompted[0] == "found"


def test_stop_keeps_a_report_with_a_queued_message_behind_it(sim):
    report = Message(key="report", text="found", queued=True, deferrable=True)
    sim.do(children.wake, "child", report, "gateway")
    sim.say("later", queued=True)
    sim.do(prompts.stop)
    assert [m.text for m in (*sim.state.deferred, *sim.state.messages)] == ["found", "later"]


def test_what_a_stopped_child_is_not_woken_for_leaves_it_stopped(child):
    child.begin_turn()
    child.do(reports.stop, "Enough.")
    child.do(reports.add_unread, "It was not woken for this.")
    child.exit("stopped")
    assert ([r.outcome for r in child.of(ChildReport)], child.told()) == (["interrupted"], [])


def test_a_report_that_the_hosts_loss_cuts_off_is_named_to_the_chat_and_the_agent(parent):
    report = Message(key="report", text="found", words="The report of job", deferrable=True)
    parent.do(children.wake, "child", report, "gateway")
    parent.exit("lost")
    assert parent.told("- The report of job")
    parent.begin_turn("go on")
    assert parent.prompted[-1].startswith("[gateway]") and "report of job" in parent.prompted[-1]
    assert parent.prompted.count("found") == 1


def test_the_chat_is_not_told_to_write_to_a_child(child):
    child.begin_turn()
    child.exit("lost")
    [notice] = child.told()
    assert "cut off" in notice and "send a message" not in notice.lower()


def test_a_childs_broken_server_is_told(child):
    child.begin_turn()
    child.hear(AgentStatus(broken_servers={"db": "It failed."}))
    assert child.told("works without the MCP server")


def test_a_child_that_cannot_leave_bypass_is_stopped_with_its_parents_mode(child):
    child.configure(permissions="bypass")
    child.begin_turn()
    limit(child, permissions="plan")
    child.do(reports.stop_if_too_loose)
    assert child.of(Interrupt) and "stricter" in child.state.report.text
