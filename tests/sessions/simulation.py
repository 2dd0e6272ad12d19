"""The session machine on a clock of our own, rebuilt from JSON after every step."""

import itertools
from dataclasses import replace
from pathlib import Path

from gateway.api import Activity, Capability, Prompt, Ready, Sender, TurnEnded, TurnStarted
from gateway.base import serial
from gateway.config.model import SessionSettings
from gateway.contract.views import HistoryEntry
from gateway.host.results import Exit
from gateway.sessions.events import RuleSaved
from gateway.sessions.machine import clocks, lifecycle, lost_context, prompts, timers
from gateway.sessions.machine.state import EarlyStart, Process, SessionState, phase, typing
from gateway.sessions.machine.step import HistoryAdded, Step
from gateway.sessions.machine.transition import Transition, handle_event
from gateway.sessions.message import Message
from gateway.sessions.policy import Policy
from gateway.sessions.rights import Rights
from gateway.store.history import CLEARED_KEY_PREFIX
from gateway.store.outbox import OutboxMessage
from gateway.store.sessions import SessionRecord

MINUTE, HOUR = 60, 3600
FIRST, SECOND = Sender("1", "first"), Sender("2", "second")


class Simulation:
    def __init__(self):
        self.now = 1_000_000.0
        self.session = SessionRecord(id="0123456789", channel="test", chat="1", agent="main")
        self.state = SessionState()
        self.policy = Policy(
            timers=SessionSettings(),
            workspace=Path("/work"),
            project="shop",
            capabilities=frozenset(Capability),
        )
        self.rights, self.current, self.caught_up = Rights(), True, True
        self.effects, self.requests, self.saved_rules = [], [], set()
        self._serial = itertools.count(1)

    # The codec's part

    def start(self):
        return ()

    def encode(self, request):
        self.requests.append(request)
        return ()

    # Inputs

    def peek(self):
        return Step(
            record=self.session,
            state=self.state,
            policy=self.policy,
            now=self.now,
            rights_for=lambda _: self.rights,
            current=self.current,
            caught_up=self.caught_up,
            saved_rules=frozenset(self.saved_rules),
        )

    def do(self, change, *args, **kwargs):
        transition = Transition(step := self.peek(), self)
        result = change(step, *args, **kwargs)
        if lost_context.history_is_due(self.state):
            step.history = self._stored_history()
        transition.finish()
        self.session = step.record
        self.state = serial.load(SessionState, serial.dump(self.state))
        self.effects += step.effects
        self.saved_rules |= {e.rule.key for e in step.effects if isinstance(e, RuleSaved)}
        return result

    def _stored_history(self):
        entries, unsent = [], lost_context.left_out(self.state)
        for added in self.of(HistoryAdded):
            if (added.key or "").startswith(CLEARED_KEY_PREFIX):
                entries = []
            elif added.role != "tool" and added.key not in unsent:
                said = {"role": added.role, "author": added.author, "text": added.text}
                entries.append(HistoryEntry(id=0, at=self.now, **said))
        return entries

    def configure(self, **changes):
        self.policy = replace(self.policy, **changes)
        self.do(lambda step: None)

    def launch(self, ready=True, resumed=True, early_for=None):
        step = self.peek()
        process = Process(
            launch_id=f"launch-{next(self._serial)}",
            pid=100,
            backend="agent",
            home="/home",
            fingerprint=self.policy.fingerprint,
            model=step.model,
            permissions=step.permissions,
            started_at=self.now,
            resumed=resumed and bool(self.session.resume_id),
            early=early_for and EarlyStart(user=early_for.id),
        )
        self.do(lifecycle.started, process)
        if ready:
            self.hear(Ready())

    def say(self, text="hello", sender=FIRST, **fields):
        key = f"message-{next(self._serial)}"
        self.do(prompts.submit, Message(key=key, text=text, sender=sender, **fields), sender.name)
        return key

    def hear(self, *events):
        for event in events:
            self.do(lambda step, event=event: handle_event(step, step.state.process, event))

    def begin_turn(self, text="hello", **fields):
        self.say(text, **fields)
        if not self.state.process:
            self.launch()
        self.take_up()

    def take_up(self):
        self.hear(Activity(True), TurnStarted(self.prompts_in_flight))

    def end_turn(self, text="answer", outcome="done"):
        begun = tuple(m.prompt_id for m in self.state.messages if m.stage == "started")
        self.hear(TurnEnded(begun, text, outcome), Activity(False))

    def exit(self, cause="exited", code=1, stderr=""):
        self.do(lifecycle.exited, Exit(code, None, stderr, cause, ()))

    def wait(self, seconds):
        end = self.now + seconds
        for _ in range(1000):
            due = timers.next_deadline(self.peek())
            if due is None or due > end:
                self.now = end
                return
            self.now = max(self.now, due)
            self.do(timers.tick)
        raise AssertionError("a deadline that has passed keeps coming back")

    def sleep(self, seconds):
        self.now += seconds
        self.do(clocks.slept, seconds)

    # Observations

    @property
    def prompts_in_flight(self):
        return tuple(m.prompt_id for m in self.state.in_flight)

    @property
    def prompted(self):
        return [request.text for request in self.requests if isinstance(request, Prompt)]

    @property
    def phase(self):
        return phase(self.state)

    @property
    def typing(self):
        return typing(self.state)

    @property
    def stop_reason(self):
        return self.state.process.stop_reason

    def of(self, kind):
        return [item for item in (*self.effects, *self.requests) if isinstance(item, kind)]

    def told(self, text=""):
        return [e.text for e in self.of(OutboxMessage) if text in e.text and not e.edits]

    def history(self, role):
        return [record.text for record in self.of(HistoryAdded) if record.role == role]
