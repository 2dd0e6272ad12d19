"""A turn's steps, the checkpoints around it, and its receipt."""

from dataclasses import replace

import pytest

from gateway.api import (
    Button,
    FileChange,
    Said,
    Task,
    TasksChanged,
    TextDelta,
    Thinking,
    Todo,
    TodosChanged,
    ToolEnded,
    ToolStarted,
    TurnEnded,
    TurnRecord,
    TurnStarted,
    TurnStep,
)
from gateway.base.redaction import Redactor
from gateway.builtin.commands.undo import text as undo_text
from gateway.outbox import progress_text
from gateway.sessions import views
from gateway.sessions.machine import added_context, prompts, receipts, turn_log
from gateway.sessions.machine.receipts import Changes
from gateway.sessions.machine.step import StepAdded
from gateway.sessions.machine.transition import handle_event
from gateway.sessions.policy import CHECKPOINT_WAIT
from gateway.store.outbox import OutboxMessage

CHANGES = Changes([FileChange("a.py", "changed", 30, 12), FileChange("b.py", "added", 10, 0)])


def take(sim, checkpoint, problem=""):
    sim.do(turn_log.taken, turn_log.due(sim.state).number, checkpoint, problem)


def call(sim, command="make", **result):
    sim.hear(ToolStarted(command, "Bash", command), ToolEnded(command, **result))


def complete(sim, changes=CHANGES):
    sim.do(receipts.complete, sim.state.ended_turns[0].id, changes, None)


def last_record(sim):
    return sim.of(TurnRecord)[-1]


def receipts_of(sim):
    return [m for m in sim.of(OutboxMessage) if m.minor]


def labels(message):
    return [button.label for button in message.buttons[0]]


def test_a_turn_with_calls_is_recorded_between_two_checkpoints(sim):
    sim.policy = replace(sim.policy, project="my_shop")
    sim.begin_turn()
    take(sim, "before")
    sim.hear(Said("Do not deploy before the migration."))
    call(sim, "pytest", exit_code=1, output="1 failed")
    call(sim, "ls", exit_code=0)
    sim.hear(ToolStarted("open", "Bash", "sleep 9"))
    sim.end_turn()
    assert sim.told() == ["answer"]

    take(sim, "after")
    complete(sim)
    sim.wait(2)
    [receipt] = receipts_of(sim)
    assert receipt.text == "my\\_shop · 3 steps, 1 failed · 2 files +40 \N{MINUS SIGN}12"
    assert receipt.silent and labels(receipt) == ["Steps", "Diff", "Undo"]
    turn = last_record(sim)
    assert (turn.before, turn.after, turn.files, turn.caveats) == ("before", "after", 2, ())
    assert [added.step for added in sim.of(StepAdded)] == [
        TurnStep(text="Do not deploy before the migration."),
        TurnStep(text="pytest", tool="Bash", outcome="failed", exit_code=1, output="1 failed"),
        TurnStep(text="ls", tool="Bash", exit_code=0),
        TurnStep(text="sleep 9", tool="Bash", outcome="unfinished"),
    ]


def test_undo_does_not_give_up_on_a_turn_whose_checkpoint_is_only_slow(sim):
    sim.begin_turn()
    take(sim, "before")
    call(sim)
    sim.end_turn()
    slow = last_record(sim)
    text = undo_text.earlier(slow, replace(slow, files=1), Button("Undo", "/undo")).text
    assert "Try again" in text and "cannot" not in text


def test_a_receipt_that_gets_its_sessions_label_does_not_repeat_the_project(sim):
    sim.policy, sim.current = replace(sim.policy, project="shop"), False
    sim.begin_turn()
    take(sim, "before")
    call(sim)
    sim.end_turn()
    take(sim, "after")
    complete(sim, Changes())
    assert [receipt.text for receipt in receipts_of(sim)] == ["1 step"]


def test_a_turn_without_calls_leaves_nothing_and_waits_for_nothing(sim):
    sim.begin_turn()
    assert turn_log.holds_back_input(sim.state)
    sim.state.process.holds_tools = True
    assert not turn_log.holds_back_input(sim.state)
    sim.end_turn()
    assert (sim.of(TurnRecord), sim.state.ended_turns, turn_log.due(sim.state)) == ([], [], None)


def test_an_answer_to_a_call_waits_for_the_checkpoint_but_a_stop_does_not(sim):
    sim.begin_turn()
    sim.state.process.holds_tools = True
    sim.hear(ToolStarted("call", "Bash"))
    assert turn_log.holds_back_input(sim.state)
    sim.do(prompts.stop)
    assert not turn_log.holds_back_input(sim.state)


@pytest.mark.parametrize("call_has_ended", [True, False])
def test_a_checkpoint_that_the_agent_outran_says_so(sim, call_has_ended):
    sim.begin_turn()
    if call_has_ended:
        call(sim)
    else:
        sim.hear(ToolStarted("long", "Bash"))
        sim.wait(CHECKPOINT_WAIT + 1)
    take(sim, "before")
    sim.end_turn()
    assert "may be missing" in last_record(sim).caveats[0]
    take(sim, "before")
    complete(sim, Changes())
    assert "no checkpoint" in receipts_of(sim)[0].text
    assert "not known" in last_record(sim).problem


@pytest.mark.parametrize(
    ("problem", "words", "marked"),
    [("", "no git repository", False), ("Too many files.", "Too many files.", True)],
)
def test_a_turn_without_checkpoints_says_why_and_offers_only_its_steps(sim, problem, words, marked):
    sim.begin_turn()
    take(sim, None, problem)
    call(sim)
    sim.exit()
    take(sim, None, problem)
    complete(sim, Changes())
    [receipt] = receipts_of(sim)
    assert labels(receipt) == ["Steps"] and ("no checkpoint" in receipt.text) == marked
    assert words in last_record(sim).problem


def test_the_changes_of_background_work_belong_to_the_turn_that_reports_it(sim):
    sim.begin_turn()
    take(sim, "first")
    call(sim)
    sim.hear(TasksChanged((Task("t", "agent", "job"),)))
    sim.end_turn()
    take(sim, "second")
    complete(sim, Changes())
    sim.wait(60)
    sim.hear(TasksChanged(()), TurnStarted(), TurnEnded((), "report"))
    take(sim, "third")
    complete(sim)
    turn = last_record(sim)
    assert (turn.before, turn.after) == ("second", "third") and "background" in turn.caveats[0]
    assert "background work" in receipts_of(sim)[-1].text
    assert labels(receipts_of(sim)[-1]) == ["Diff", "Undo"]

    sim.begin_turn()
    assert not sim.state.turn.log.before.taken


@pytest.mark.parametrize(("changes", "count"), [(Changes(), 0), (CHANGES, 1)])
def test_a_silent_check_gets_a_receipt_only_if_it_changed_files(sim, changes, count):
    sim.begin_turn(silent_if="OK")
    call(sim)
    sim.end_turn("OK")
    take(sim, "both")
    complete(sim, changes)
    assert len(receipts_of(sim)) == count


def test_an_end_that_is_read_late_without_its_time_says_so(sim):
    def end(step):
        step.caught_up = False
        handle_event(step, step.state.process, TurnEnded((), "answer"))

    sim.begin_turn()
    take(sim, "before")
    call(sim)
    sim.do(end)
    assert "gateway was away" in last_record(sim).caveats[0]


@pytest.mark.parametrize("delay", [0, 3])
def test_only_what_is_written_before_a_late_checkpoint_can_be_somebody_elses(sim, delay):
    sim.begin_turn()
    call(sim)
    sim.end_turn()
    ended_at = sim.now
    sim.wait(delay)
    take(sim, "after")
    sim.wait(5)  # The next turn writes meanwhile.
    expected = (ended_at, ended_at + delay) if delay else None
    assert turn_log.unwatched(sim.state.ended_turns[0]) == expected


@pytest.mark.parametrize(("changes", "count"), [(Changes(), 0), (CHANGES, 1)])
def test_a_turn_that_is_stopped_before_it_reports_its_call_can_be_undone(sim, changes, count):
    sim.begin_turn()
    take(sim, "before")
    sim.end_turn("", "interrupted")
    take(sim, "after")
    complete(sim, changes)
    assert [labels(receipt) for receipt in receipts_of(sim)] == [["Diff", "Undo"]] * count
    assert not any("background" in receipt.text for receipt in receipts_of(sim))


def test_with_no_progress_message_a_slow_checkpoints_receipt_needs_no_edit(sim):
    sim.begin_turn()
    take(sim, "before")
    call(sim)
    sim.end_turn()
    sim.do(receipts.post_early, sim.state.ended_turns[0].id, None)
    take(sim, "after")
    complete(sim)
    [receipt] = receipts_of(sim)
    assert "Undo" in labels(receipt) and not receipt.edits


@pytest.mark.parametrize("ok", [True, False])
def test_a_call_that_is_stopped_has_neither_failed_nor_succeeded(sim, ok):
    sim.begin_turn()
    sim.hear(ToolStarted("call", "Bash", "sleep 9"))
    sim.do(prompts.stop)
    sim.hear(ToolEnded("call", ok, output="The tool use was rejected."))
    assert sim.of(StepAdded)[0].step == TurnStep(text="sleep 9", tool="Bash", outcome="unfinished")


def test_a_turn_from_before_an_upgrade_gets_a_receipt_without_undo(sim):
    sim.begin_turn()
    sim.state.turn.log = None
    call(sim)
    sim.end_turn()
    take(sim, "after")
    complete(sim, Changes())
    assert "No checkpoint was taken" in last_record(sim).problem


@pytest.mark.parametrize(
    ("command", "output"), [("cat ../.env", "KEY=1"), ("cat x", "-----END RSA PRIVATE KEY-----")]
)
def test_output_that_may_be_secret_is_not_kept(sim, command, output):
    sim.begin_turn()
    call(sim, command, output=output)
    assert "in case of secrets" in sim.of(StepAdded)[0].step.output


def test_added_context_goes_with_prompts_until_one_has_been_answered(sim):
    for _ in range(2):
        sim.do(added_context.add, "a.py was restored.", "key")
    sim.begin_turn("one")
    sim.say("steer")
    sim.take_up()
    sim.end_turn("no network", "failed")
    for text in ("two", "three"):
        sim.begin_turn(text)
        sim.end_turn()
    told = "[gateway] a.py was restored.\n\n"
    assert sim.prompted == [f"{told}one", "steer", f"{told}two", "three"]


def test_the_progress_message_shows_thinking_and_the_part_of_the_list_under_way(sim):
    def shown():
        work = views.work(sim.peek())
        return [
            progress_text.headline(work, sim.now),
            *progress_text.body(work, Redactor()).split("\n"),
        ]

    sim.begin_turn()
    todos = tuple(Todo(f"item {n}", done=n < 4, active=n == 4) for n in range(12))
    sim.hear(TodosChanged(todos), Thinking())
    assert shown()[:4] == ["💭 Thinking · 0 s", "✓ 3 more", "✓ item 3", "▸ item 4"]
    assert shown()[-2:] == ["○ item 9", "○ 2 more"]
    sim.hear(TextDelta("So"))
    assert "Working" in shown()[0]
