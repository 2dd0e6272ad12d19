"""What the agent says or suffers reaches the chat."""

from dataclasses import replace

import pytest

from gateway.api import (
    Asked,
    ModeChanged,
    Question,
    Ready,
    Said,
    TextDelta,
    ToolStarted,
    TurnEnded,
    TurnExtended,
    UsageWarning,
)
from gateway.sessions import views
from gateway.sessions.machine import prompts
from gateway.sessions.machine.state import SessionState
from gateway.sessions.machine.step import Step
from gateway.store.outbox import OutboxMessage
from tests.sessions.simulation import HOUR, Simulation


def fail(sim):
    sim.end_turn("the-error", "failed")


def fall_silent(sim):
    sim.wait(sim.policy.timers.silence_timeout + 1)
    sim.end_turn("", "interrupted")


@pytest.mark.parametrize("ending", [fail, fall_silent, Simulation.exit])
@pytest.mark.parametrize("text", ["the-answer", "a long answer " * 50])
@pytest.mark.parametrize("later", [[], [TurnExtended()]])
def test_an_answer_is_posted_once_before_the_failure_that_follows_it(sim, ending, text, later):
    sim.begin_turn()
    sim.hear(Said(text), *later)
    ending(sim)
    answer, error = sim.told()
    assert answer == text and error.startswith("⚠️")
    assert sim.history("assistant") == [text]


def test_text_that_was_only_streamed_survives_a_crash_whole(sim):
    sim.begin_turn()
    sim.hear(TextDelta("earlier " * 500), Said("earlier"))
    sim.hear(*(pieces := [TextDelta(f"{n} " * 700) for n in range(4)]))
    sim.exit()
    assert sim.told()[:2] == ["earlier", "".join(piece.text for piece in pieces)]


def test_a_long_draft_is_whole_or_known_to_be_cut(sim):
    sim.begin_turn()
    sim.hear(TextDelta("a" * 100_000), TextDelta("b" * 100_000))
    text = views.turn_text(sim.state)
    assert (text.draft, text.cut) == ("a" * 100_000 + "b" * 100_000, False)
    sim.hear(TextDelta("c" * 100_000))
    assert views.turn_text(sim.state).cut


def test_a_short_answer_is_posted_although_a_hook_has_the_turn_go_on(sim):
    sim.begin_turn()
    sim.hear(Said("42"), TurnExtended(), ToolStarted("call", "Edit"))
    sim.end_turn("Notes updated.")
    assert sim.told() == ["42", "Notes updated."]


def test_a_person_who_stops_a_turn_gets_no_more_of_it(sim):
    sim.begin_turn()
    sim.do(prompts.stop)
    sim.hear(Said("half a sen"))
    sim.end_turn("", "interrupted")
    assert sim.told() == [prompts.STOPPED]


def test_an_answer_survives_an_interruption_that_nobody_asked_for(sim):
    sim.begin_turn()
    sim.hear(Said("the-answer"))
    sim.end_turn("", "interrupted")
    assert sim.told() == ["the-answer", prompts.STOPPED]
    assert not any(message.urgent for message in sim.of(OutboxMessage)), "it would overtake"


@pytest.mark.parametrize(
    ("answer", "told"), [("OK", []), ("The disk is full", ["The disk is full"])]
)
def test_an_answer_that_a_hook_follows_up_is_treated_as_any_answer(sim, answer, told):
    sim.begin_turn(silent_if="OK")
    sim.hear(Said(answer), TurnExtended())
    sim.end_turn("OK")
    assert [message.text for message in sim.of(OutboxMessage) if not message.silent] == told


def test_a_conversation_on_which_the_agent_does_not_start_names_the_way_out(sim):
    for resume_id in (None, "damaged"):
        sim.do(Step.update, resume_id=resume_id)
        sim.say()
        sim.launch(ready=False)
        sim.exit()
    assert ["/new" in text for text in sim.told("could not start")] == [False, True]


def test_failures_in_a_row_name_the_ways_out(sim):
    for outcome in ("failed", "done", "failed", "failed"):
        sim.begin_turn()
        sim.end_turn(outcome, outcome)
    assert ["/new" in text for text in sim.told("failed")] == [False, False, True]
    assert all(way in sim.told()[-1] for way in ("/model", "/compact"))

    sim.begin_turn()
    sim.hear(TurnEnded(sim.prompts_in_flight, "Sign in.", "failed", explained=True))
    assert sim.told()[-1] == "⚠️ Sign in."


def test_a_chat_is_told_of_a_limit_once_until_it_resets_whatever_the_session(sim):
    def delivered():  # The outbox drops a second message under the same key.
        return list({m.key or id(m): m.text for m in sim.of(OutboxMessage)}.values())

    resets_at = sim.now + 2 * HOUR
    for seconds, session in enumerate(("first", "second")):
        sim.session, sim.state = replace(sim.session, id=session), SessionState()
        sim.launch()
        sim.hear(UsageWarning("weekly limit", 0.92, resets_at + seconds))
        sim.hear(UsageWarning("weekly limit", paid=True))
    near, paid = delivered()
    assert "92%" in near and "in 2 h" in near and "paid extra usage" in paid

    sim.hear(UsageWarning("weekly limit", 0.9, resets_at + 168 * HOUR))
    sim.session = replace(sim.session, chat="2")
    sim.hear(UsageWarning("weekly limit", 0.92, resets_at))
    assert len(delivered()) == 4


@pytest.mark.parametrize(("chosen", "result"), [(None, "ask"), ("plan", "plan")])
def test_a_process_that_may_not_bypass_is_replaced_once_and_unused(sim, chosen, result):
    sim.configure(permissions="bypass")
    sim.say()
    sim.launch(ready=False)
    sim.do(Step.update, permissions=chosen)
    sim.hear(ModeChanged("ask"), Ready())
    sim.wait(1)
    assert (sim.stop_reason, sim.prompted) == ("settings", [])
    sim.exit()
    sim.launch()
    assert (sim.state.process.permissions, sim.prompted) == (result, ["hello"])


def test_a_question_during_the_start_waits_for_its_answer(sim):
    sim.say()
    sim.launch(ready=False)
    sim.hear(Asked("login", "approval", "Open a page"))
    sim.wait(sim.policy.timers.approval_timeout - 1)
    assert sim.stop_reason is None
    sim.wait(HOUR)
    assert sim.stop_reason == "unready"


def test_choices_that_get_no_button_are_listed(sim):
    sim.begin_turn()
    question = Question("Which?", tuple(f"port{n}" for n in range(14)))
    sim.hear(Asked("q", "question", "Question", questions=(question,)))
    assert sim.told("port12, port13")
