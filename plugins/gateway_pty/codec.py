"""Turns, made out of the host's reports on a terminal. docs/host.md describes those lines."""

import base64
import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NotRequired, Self, TypedDict

from gateway.api import (
    Activity,
    AgentEvent,
    AgentRequest,
    CodecState,
    Heartbeat,
    Interrupt,
    Notice,
    Outcome,
    Prompt,
    Ready,
    Screen,
    TurnEnded,
    TurnStarted,
    Write,
    escape,
    stored,
)
from gateway_pty import display
from gateway_pty.keystrokes import Keystroke, keystrokes

Output = Iterator[AgentEvent | Write]

_COLUMNS, _ROWS = 120, 40
_START_TIMEOUT = 10.0
_MAX_WAIT = 300.0
_STILL_CHANGING = "It is still changing. You get it again once it stops changing."


class Report(TypedDict):
    """A line from the host."""

    output: str
    skipped: int
    elapsed: float
    columns: int
    rows: int
    attached: bool
    settled: bool
    typed: int
    refused: NotRequired[str]
    ended: NotRequired[bool]
    status: NotRequired[int | None]


@stored(
    "answer_within ready ended prompts typed posted seen seen_since",
    configured_wait="settle",
    wait="stillness",
)
@dataclass
class State(CodecState):
    configured_wait: float  #: For how many seconds the screen must be still.
    answer_within: float
    #: The wait now asked for. It doubles with each screen that nobody prompted, so that a program
    #: that keeps redrawing soon stops reaching the chat.
    wait: float
    ready: bool = False
    ended: bool = False
    prompts: list[str] = field(default_factory=list)
    typed: int = 0  #: How many keystrokes have been sent.
    #: Digests of the screens that the chat last got, and that the host last reported.
    posted: str = ""
    seen: str = ""
    #: When the reported screen first appeared, in seconds after the last keystroke.
    seen_since: float = 0.0


class PtyCodec:
    def __init__(self, state: State, screen: Screen) -> None:
        self._state, self._screen = state, screen

    @classmethod
    def fresh(cls, wait: float, answer_within: float) -> Self:
        return cls(State(wait, answer_within, wait), Screen(_COLUMNS, _ROWS))

    @classmethod
    def restore(cls, snapshot: Mapping[str, Any]) -> Self:
        return cls(State.restore(snapshot["state"]), Screen.restore(snapshot["screen"]))

    def snapshot(self) -> dict[str, Any]:
        return {"state": self._state.snapshot(), "screen": self._screen.snapshot()}

    def start(self) -> Output:
        yield self._set_wait(self._state.configured_wait)

    def encode(self, request: AgentRequest) -> Output:
        state = self._state
        if state.ended:  # The gateway is about to learn of the exit, and tries a new process.
            return
        if isinstance(request, Prompt):
            state.prompts.append(request.id)
            yield TurnStarted((request.id,))
            pasting = self._screen.bracketed_paste
            # Labels and quotations are meant for a model. A shell would run them.
            words = request.text if request.words is None else request.words
            yield from self._type(keystrokes(words, bracketed_paste=pasting))
        elif isinstance(request, Interrupt):
            yield from self._type([{"key": "ctrl-c"}])
            # The turn ends at once, as the gateway would end a program that goes on printing.
            yield self._end_turn("", "interrupted")

    def decode(self, line: bytes) -> Output:
        state = self._state
        report: Report = json.loads(line)
        self._screen.resize(report["columns"], report["rows"])
        self._screen.feed(base64.b64decode(report["output"]))
        shown = display.compact(self._screen.lines())
        if why := report.get("refused"):
            yield Notice(f"⚠️ {escape(why)}")
        if report.get("ended"):
            yield from self._program_ended(shown, report["status"])
        elif not state.ready:
            yield from self._await_first_screen(shown, report)
        elif report["typed"] < state.typed:
            yield Heartbeat()
        else:
            yield from self._screen_reported(shown, report)

    def _await_first_screen(self, shown: str, report: Report) -> Output:
        """A program that is still starting may discard what is typed."""
        if (shown and report["settled"]) or report["elapsed"] >= _START_TIMEOUT:
            self._state.ready = True
            yield Ready()
        elif report["settled"]:
            yield self._set_wait(self._state.configured_wait)

    def _screen_reported(self, shown: str, report: Report) -> Output:
        state, elapsed = self._state, report["elapsed"]
        digest = hashlib.sha256(shown.encode()).hexdigest()[:16]
        if digest != state.seen or report["skipped"]:
            state.seen, state.seen_since = digest, elapsed
        # Some programs never stop printing, but draw the same thing again and again.
        still = report["settled"] or elapsed - state.seen_since >= state.wait
        yield Activity(busy=not still)
        if state.prompts and (still or elapsed >= state.answer_within):
            state.posted = digest if still else ""
            yield self._end_turn(display.message(shown, "" if still else _STILL_CHANGING))
        elif still and digest != state.posted and not report["attached"]:
            state.posted = digest
            yield TurnStarted()
            yield self._end_turn(display.message(shown))
            yield self._set_wait(min(2 * state.wait, _MAX_WAIT))

    def _program_ended(self, shown: str, status: int | None) -> Output:
        state, text = self._state, display.message(shown, display.exit_note(status))
        state.ended = True
        if state.prompts:
            prompts, state.prompts = tuple(state.prompts), []
            yield TurnEnded(prompts, text)
        elif state.ready:
            yield Notice(text)
        elif shown:  # The gateway adds that the agent could not start.
            yield Notice(display.message(shown))

    def _end_turn(self, text: str, outcome: Outcome = "done") -> TurnEnded:
        prompts, self._state.prompts = tuple(self._state.prompts), []
        return TurnEnded(prompts, text, outcome, buttons=display.KEYS)

    def _type(self, strokes: list[Keystroke]) -> Output:
        state = self._state
        state.typed, state.seen = state.typed + len(strokes), ""
        if state.wait != state.configured_wait:
            yield self._set_wait(state.configured_wait)
        yield from (Write(json.dumps(stroke).encode()) for stroke in strokes)

    def _set_wait(self, seconds: float) -> Write:
        self._state.wait = seconds
        return Write(json.dumps({"settle": seconds}).encode())
