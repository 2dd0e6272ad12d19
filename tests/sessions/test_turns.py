import itertools
from dataclasses import replace

import pytest

from gateway.api import (
    AgentStatus,
    Answer,
    Asked,
    Bound,
    Capability,
    ContextLost,
    Heartbeat,
    Interrupt,
    McpRequest,
    PromptsDropped,
    Retrying,
    Said,
    Skill,
    Task,
    TasksChanged,
    Titled,
    ToolEnded,
    ToolStarted,
    ToolUpdated,
    UserError,
)
from gateway.base.redaction import Redactor
from gateway.outbox import progress_text
from gateway.sessions import views
from gateway.sessions.events import Settled
from gateway.sessions.machine import (
    asks,
    prompts,
    timers,
    turns,
)
from gateway.sessions.machine.step import JournalEntry, Step
from gateway.sessions.message import Message
from tests.sessions.simulation import FIRST, HOUR, MINUTE, SECOND, Simulation


def test_a_message_steers_unless_it_is_queued_or_from_someone_else(sim):
    sim.begin_turn("first")
    sim.say("later", queued=True)
    sim.say("other person", SECOND)
    sim.say("steer")
    assert sim.prompted == ["first", "steer"]
    sim.take_up()
    sim.end_turn()
    assert sim.prompted[2:] == ["later"]
    sim.take_up()
    sim.end_turn()
    assert sim.prompted[3:] == ["other person"]


def test_an_agent_that_cannot_be_steered_gets_one_message_at_a_time(sim):
    sim.configure(capabilities=frozenset({Capability.RESUME}))
    sim.begin_turn("first")
    sim.say("second", private=True)
    assert sim.prompted == ["first"] and sim.told("Queued")


def test_the_queue_is_bounded(sim):
    sim.configure(max_queue=2)
    sim.say(), sim.say()
    with pytest.raises(UserError, match="2 messages are already waiting"):
        sim.say()


def test_what_is_said_to_a_steering_message_is_not_lost_between_tools(sim):
    sim.begin_turn()
    sim.hear(Said("Let me look."), ToolStarted("1", "Bash"), ToolEnded("1"))
    sim.say("and what is two and two?")
    sim.take_up()
    sim.hear(Said("Four."), ToolStarted("2", "Bash"), ToolEnded("2"), Said("Done."))
    sim.end_turn("Done.")
    assert sim.told() == ["Four.", "Done."]
    assert sim.history("assistant") == ["Let me look.", "Four.", "Done."]


@pytest.mark.parametrize(("answer", "told"), [("on it", ["on it"]), ("done", ["on it", "done"])])
def test_only_an_answer_that_repeats_a_reply_is_left_out(sim, answer, told):
    sim.begin_turn()
    sim.do(turns.replied, "call-1", "on it", ())
    sim.end_turn(answer)
    assert sim.told() == sim.history("assistant") == told


def test_a_turn_with_no_text_leaves_a_note(sim):
    sim.begin_turn()
    sim.end_turn("")
    assert "interrupted" in sim.history("note")[0] and sim.told()


def test_a_check_up_is_silent_only_for_the_all_clear(sim):
    for answer in ("Nothing to report.", "The build is red."):
        sim.begin_turn(silent_if="nothing to report")
        assert views.work(sim.peek()) is None
        sim.end_turn(answer)
    assert sim.told() == ["The build is red."]


def test_a_stop_waits_for_the_turn_to_start_and_spares_queued_messages(sim):
    sim.launch()
    sim.say("first")
    sim.say("later", queued=True)
    assert sim.do(prompts.stop)
    assert not sim.of(Interrupt)
    sim.take_up()
    assert len(sim.of(Interrupt)) == 1
    sim.end_turn("", "interrupted")
    assert sim.told("Stopped") and sim.prompted == ["first", "later"]


def test_a_message_that_a_stop_drops_is_named(sim):
    sim.begin_turn()
    sim.say("also this")
    sim.do(prompts.stop)
    sim.hear(PromptsDropped(sim.prompts_in_flight[1:]))
    assert "also this" in sim.told("Not run")[0]


def test_silence_ends_a_turn_but_liveliness_and_open_questions_do_not(sim):
    sim.begin_turn()
    for _ in range(5):
        sim.wait(9 * MINUTE)
        sim.hear(Heartbeat())
    sim.hear(Asked("a", "approval", "Run"))
    sim.wait(2 * HOUR)
    sim.do(asks.pressed, sim.state.asks["a"].token, "allow", FIRST, False)
    sim.wait(9 * MINUTE)
    assert not sim.of(Interrupt)
    sim.wait(MINUTE + 1)
    sim.end_turn("", "interrupted")
    assert sim.of(Interrupt) and sim.told("silent for 10 min") and not sim.typing


def test_the_gateways_absence_is_not_silence(sim):
    sim.begin_turn()
    sim.now += 8 * HOUR
    sim.do(timers.restart_clocks)
    sim.do(timers.tick)
    assert not sim.of(Interrupt)


def test_an_agent_that_ignores_an_interrupt_is_ended(sim):
    sim.begin_turn()
    sim.do(prompts.stop)
    sim.wait(11)
    assert sim.stop_reason == "unheeded"
    sim.exit("stopped")
    assert sim.phase == "stopped" and sim.told("Stopped")


def test_an_unanswered_request_gets_one_reminder_and_is_denied_after_a_day(sim):
    sim.begin_turn()
    sim.hear(Asked("a", "approval", "Run"))
    sim.wait(24 * HOUR - 1)
    assert len(sim.told("Still waiting")) == 1 and not sim.of(Answer)
    sim.wait(2)
    assert [(answer.decision, answer.expired) for answer in sim.of(Answer)] == [("deny", True)]


def test_a_sub_agents_request_outlives_the_turn(sim):
    sim.begin_turn()
    sim.hear(Asked("a", "approval", "Run", background=True), Asked("b", "approval", "Run"))
    sim.end_turn()
    assert (sim.phase, list(sim.state.asks)) == ("asking", ["a"])


def test_tool_events_give_the_same_result_in_any_order():
    events = [ToolStarted("1", "Bash", "ls"), ToolUpdated("1", "ls -l")]
    for order in itertools.permutations(events):
        for early_end in (False, True):
            sim = Simulation()
            sim.begin_turn()
            ended = ToolEnded("1", ok=False)
            sim.hear(*([events[1], ended, events[0]] if early_end else [*order, ended]))
            assert sim.history("tool") == ["ls -l [failed]"]


def test_a_cancelled_turns_tools_get_a_second_to_report(sim):
    sim.begin_turn()
    sim.hear(ToolStarted("1", "Bash", "quick"), ToolStarted("2", "Bash", "slow"))
    sim.end_turn("", "interrupted")
    sim.wait(0.5)
    sim.hear(ToolEnded("1"))
    sim.wait(0.6)
    assert sim.history("tool") == ["quick [ok]", "slow [interrupted]"]


def test_a_long_turn_keeps_its_state_small(sim):
    sim.begin_turn()
    sim.hear(*(ToolUpdated(f"orphan-{n}", "x") for n in range(300)))
    assert len(sim.state.tools) <= 200


def test_a_retry_shows_in_the_progress_message(sim):
    sim.begin_turn()
    sim.hear(Retrying(3, 10, "overloaded"))
    assert "Retry 3 of 10: overloaded" in progress_text.body(views.work(sim.peek()), Redactor())


def test_a_crash_resumes_with_a_note_three_times_at_most(sim):
    sim.begin_turn("the work")
    sim.hear(Bound("conversation"))
    for _ in range(2):
        sim.exit(stderr="out of memory")
        sim.launch()
        sim.take_up()
    assert sim.prompted[1] == sim.prompted[2] and sim.prompted[1].startswith(
        "the work\n\n[gateway]"
    )
    sim.exit(stderr="first line\nlast line")
    assert sim.phase == "stopped" and "last line" in sim.told("3 times")[0]
    assert "message-1" in sim.of(Settled)[-1].keys


def test_a_failure_to_start_reports_stderr_and_frees_the_session(sim):
    sim.say()
    sim.launch(ready=False)
    sim.exit(code=2, stderr="unknown flag")
    assert sim.phase == "stopped" and "unknown flag" in sim.told("code 2")[0]


def test_a_prompt_lost_with_the_host_is_uncertain_and_never_sent_again(sim):
    sim.launch()
    sim.say("was it heard?")
    sim.say("safely held", queued=True)
    sim.exit("lost")
    sim.launch()
    assert "was it heard" in sim.told("uncertain")[0]
    assert sim.prompted == ["was it heard?", "safely held"]


def test_a_session_is_never_silently_rebound(sim):
    sim.begin_turn()
    sim.hear(Bound("one"), Bound("one"))
    assert not sim.told()
    sim.hear(Bound("two"))
    assert sim.told("context is lost") and sim.of(JournalEntry)


def test_a_conversation_that_is_gone_is_told_and_the_message_still_runs(sim):
    sim.do(Step.update, backend="agent", home="/home", resume_id="gone")
    sim.say("still wanted")
    sim.launch(ready=False)
    sim.hear(ContextLost("no transcript"))
    sim.exit()
    sim.launch()
    assert len(sim.told("context is lost")) == 1 and sim.prompted == ["still wanted"]


def test_the_users_title_outranks_the_agents(sim):
    sim.begin_turn()
    sim.hear(Titled("by the agent"))
    assert sim.session.title == "by the agent"
    sim.do(Step.update, title="/mine", title_by_user=True)
    sim.hear(Titled("by the agent"))
    sim.say("more")
    assert sim.session.title == "/mine"


@pytest.mark.parametrize(
    ("first", "kept"),
    [
        ("/context", False),
        ("/compact keep the plan", False),
        ("/review the cart code", True),
        ("/ship-it", True),
        ("/etc/hosts", True),
    ],
)
def test_a_command_that_names_no_work_gives_way_as_the_title(sim, first, kept):
    sim.configure(gateway_commands=frozenset({"compact"}))
    sim.begin_turn(first)
    sim.hear(AgentStatus(skills=(Skill("ship-it", "Ships"),)))
    sim.end_turn()
    assert sim.session.title == first
    sim.say("fix the tax")
    sim.say("and the tests")
    assert sim.session.title == (first if kept else "fix the tax")


def test_saving_what_is_unchanged_leaves_the_update_time_alone(sim):
    sim.do(Step.update, title="same")
    before = replace(sim.session)
    sim.wait(5)
    sim.do(Step.update, title="same")
    assert sim.session == before


def test_an_edit_of_the_config_outranks_an_earlier_choice_in_the_chat(sim):
    sim.begin_turn()
    sim.do(Step.update, permissions="accept-edits")
    sim.configure(permissions="plan")
    assert sim.peek().permissions == "plan"


def test_a_services_completion_outlasts_an_agent_that_fails_to_start(sim):
    sim.say("the build ended", deferrable=True, queued=True)
    sim.launch(ready=False)
    sim.exit()
    assert sim.phase == "stopped" and "the build ended" in sim.told("could not start")[0]
    sim.say("try again")
    sim.launch()
    assert sim.prompted == ["the build ended", "try again"]


def test_an_approval_whose_call_ended_with_the_gateway_expires(sim):
    sim.begin_turn()
    sim.hear(McpRequest("1", {}, "inline"))
    for call in ("inline", "over-http"):
        sim.do(asks.opened, Asked(f"tool:{call}", "approval", "Run"), from_gateway=True)
    sim.do(asks.withdraw_orphans)
    assert list(sim.state.asks) == ["tool:inline"]


def test_an_edit_never_turns_into_a_command(sim):
    sim.begin_turn()
    sim.say("/harmless", command=True, platform_id="7")
    sim.do(prompts.revise, Message(key="edit", text="/config", platform_id="7"), "/config")
    sim.end_turn()
    assert (sim.requests[-1].text, sim.requests[-1].command) == ("/config", False)


def test_a_sub_agents_request_goes_to_whoever_started_it(sim):
    sim.begin_turn()
    sim.hear(TasksChanged((Task("a", "agent", "job"),)))
    sim.end_turn()
    sim.begin_turn(sender=SECOND)
    sim.hear(Asked("a", "approval", "Run", background=True))
    assert sim.state.asks["a"].requester == FIRST.id


def test_an_agent_that_is_looser_than_wanted_gets_no_new_message(sim):
    sim.configure(permissions="bypass")
    sim.begin_turn("first")
    sim.configure(permissions="ask")
    sim.say("second", private=True)
    assert sim.prompted == ["first"] and sim.told("stricter permissions")
