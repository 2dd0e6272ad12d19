"""Whatever happens, and in whatever order."""

from collections import Counter
from contextlib import suppress

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from gateway.api import (
    Answer,
    Asked,
    Bound,
    Prompt,
    PromptsDropped,
    Ready,
    Task,
    TaskProgress,
    TasksChanged,
    ToolEnded,
    ToolStarted,
    TurnStarted,
    UserError,
)
from gateway.base import serial
from gateway.sessions.events import Settled
from gateway.sessions.lines import LineSplitter
from gateway.sessions.machine import asks, prompts, timers
from tests.sessions.simulation import FIRST, HOUR, SECOND, Simulation

LONG_TIMERS = settings(deadline=None, suppress_health_check=list(HealthCheck), derandomize=True)
KINDS = st.sampled_from(["agent", "workflow", "shell", "monitor", "wakeup"])


def process_is(wanted):
    def holds(self):
        process = self.sim.state.process
        return wanted == ("gone" if not process else "ready" if process.ready else "starting")

    return precondition(holds)


class AnySession(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.sim, self.keys, self.begun, self.asked = Simulation(), [], Counter(), 0

    @rule(queued=st.booleans(), sender=st.sampled_from([FIRST, SECOND]))
    def write(self, queued, sender):
        with suppress(UserError):
            self.keys.append(self.sim.say(f"text {len(self.keys)}", sender, queued=queued))

    @process_is("gone")
    @rule()
    def launch(self):
        self.sim.launch(ready=False)

    @process_is("starting")
    @rule()
    def become_ready(self):
        self.sim.hear(Ready(), Bound("conversation"))

    @process_is("ready")
    @rule()
    def take_up_prompts(self):
        self.begun.update(m.key for m in self.sim.state.messages if m.stage == "sent")
        self.sim.hear(TurnStarted(self.sim.prompts_in_flight))

    @precondition(lambda self: self.sim.state.turn)
    @rule(outcome=st.sampled_from(["done", "interrupted", "failed"]), drop=st.booleans())
    def end_turn(self, outcome, drop):
        if drop:
            unbegun = (m.prompt_id for m in self.sim.state.messages if m.stage == "sent")
            self.sim.hear(PromptsDropped(tuple(unbegun)))
        self.sim.end_turn("answer", outcome)

    @process_is("ready")
    @rule(tasks=st.dictionaries(st.sampled_from("abc"), KINDS))
    def change_tasks(self, tasks):
        listed = tuple(Task(name, kind, name, HOUR) for name, kind in tasks.items())
        self.sim.hear(TasksChanged(listed), TaskProgress("a"))

    @precondition(lambda self: self.sim.state.turn)
    @rule(
        call=st.sampled_from("12"), dispatches=st.sampled_from([None, "agent"]), ends=st.booleans()
    )
    def use_a_tool(self, call, dispatches, ends):
        self.sim.hear(ToolStarted(call, "Tool", dispatches=dispatches))
        if ends:
            self.sim.hear(ToolEnded(call))

    @precondition(lambda self: self.sim.state.turn)
    @rule()
    def background_progress_leaves_the_turns_clock_alone(self):
        before = self.sim.state.last_output_at
        self.sim.hear(TaskProgress("a"))
        assert self.sim.state.last_output_at == before

    @process_is("ready")
    @rule(seconds=st.sampled_from([20, 700, 50 * HOUR]))
    def sleep_ends_nothing(self, seconds):
        def alive():
            state = self.sim.state
            return len(state.tasks_in_grace), bool(state.interruption), self.sim.stop_reason

        self.sim.wait(0)
        if not self.sim.state.idle or self.sim.state.tasks:
            before = alive()
            self.sim.sleep(seconds)
            self.sim.wait(0)
            assert alive() == before

    @process_is("ready")
    @rule(background=st.booleans())
    def ask(self, background):
        self.asked += 1
        self.sim.hear(Asked(f"ask-{self.asked}", "approval", "Run", background=background))

    @precondition(lambda self: self.sim.state.asks)
    @rule(choice=st.sampled_from(["allow", "deny", "nonsense"]))
    def press_twice(self, choice):
        token = next(iter(self.sim.state.asks.values())).token
        for _ in range(2):
            with suppress(UserError):
                self.sim.do(asks.pressed, token, choice, FIRST, True)

    @rule()
    def stop(self):
        self.sim.do(prompts.stop)

    @rule(fingerprint=st.sampled_from("xy"), evict=st.booleans())
    def try_to_restart(self, fingerprint, evict):
        before = self.sim.state.process and self.sim.stop_reason
        self.sim.configure(fingerprint=fingerprint)
        if evict:
            self.sim.do(timers.evict)
        state = self.sim.state
        if state.process and not before and self.sim.stop_reason:
            assert not (state.turn or state.in_flight or state.asks or state.tasks_in_grace)

    @rule(seconds=st.sampled_from([0.1, 0.3, 20, 700, 5 * HOUR]))
    def wait(self, seconds):
        state = self.sim.state
        asking, in_grace = set(state.asks), len(state.tasks_in_grace)
        self.sim.wait(seconds)
        if asking & set(self.sim.state.asks):
            assert len(self.sim.state.tasks_in_grace) == in_grace

    @precondition(lambda self: self.sim.state.process)
    @rule(cause=st.sampled_from(["exited", "lost", "shutdown"]))
    def die(self, cause):
        self.sim.exit("stopped" if self.sim.stop_reason else cause)

    @invariant()
    def each_message_is_waiting_or_was_settled_once(self):
        settled = [key for event in self.sim.of(Settled) for key in event.keys]
        waiting = [key for m in self.sim.state.messages for key in (m.key, *m.other_keys)]
        assert sorted(k for k in settled + waiting if k in self.keys) == sorted(self.keys)

    @invariant()
    def nothing_happens_twice(self):
        assert set(self.begun.values()) <= {1}
        for kind in (Prompt, Answer):
            ids = [request.id for request in self.sim.of(kind)]
            assert len(ids) == len(set(ids))

    @invariant()
    def every_wait_has_a_deadline(self):
        if self.sim.state.process and not self.sim.stop_reason:
            assert timers.next_deadline(self.sim.peek()) is not None

    @invariant()
    def no_task_is_both_listed_and_inferred(self):
        tasks = self.sim.state.tasks.values()
        assert not {t.kind for t in tasks if t.inferred} & {t.kind for t in tasks if not t.inferred}

    @invariant()
    def typing_follows_the_state(self):
        assert not (self.sim.typing and self.sim.phase in ("stopped", "idle", "asking"))

    @invariant()
    def a_step_with_no_input_changes_nothing(self):
        self.sim.do(lambda step: None)
        before = serial.dump(self.sim.state), len(self.sim.effects), len(self.sim.requests)
        self.sim.do(lambda step: None)
        assert before == (
            serial.dump(self.sim.state),
            len(self.sim.effects),
            len(self.sim.requests),
        )

    def teardown(self):
        """Left alone with an agent that says nothing more, every message still gets its error."""
        sim = self.sim
        for _ in range(200):
            if not (sim.state.process or sim.state.messages):
                return
            if not sim.state.process:
                sim.launch()
            sim.wait(50 * HOUR)
            assert sim.stop_reason
            sim.exit("stopped")
        raise AssertionError("the session never came to rest")


TestAnySession = AnySession.TestCase
TestAnySession.settings = settings(LONG_TIMERS, max_examples=150, stateful_step_count=40)


@LONG_TIMERS
@given(
    lines=st.lists(st.binary(max_size=30).map(lambda line: line.replace(b"\n", b""))),
    data=st.data(),
)
def test_lines_come_out_the_same_however_the_stream_is_cut(lines, data):
    stream = b"".join(line + b"\n" for line in lines)
    cutter, found = LineSplitter(0), []
    while cutter.received < len(stream):
        chunk = stream[cutter.received :][: data.draw(st.integers(1, 40))]
        found += cutter.feed(chunk)
        if data.draw(st.booleans()):  # A restart, which reads on from the stored offset.
            cutter = LineSplitter(cutter.offset)
            found += cutter.feed(stream[cutter.offset :][:31])
    assert found == [line for line in lines if line.strip()]


def test_a_line_of_16_mib_is_handled_and_an_endless_one_is_skipped():
    cutter = LineSplitter(0)
    for mebibytes, expected in ((16, [16 * 2**20, 2]), (30, [2])):
        for _ in range(mebibytes):
            assert cutter.feed(b"x" * 2**20) == []
        assert [len(line) for line in cutter.feed(b"\nok\n")] == expected
