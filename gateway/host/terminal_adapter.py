"""A terminal as lines of JSON, so that it is spooled and driven like any other agent."""

import asyncio
import base64
import json
import logging
from collections import deque
from collections.abc import Callable
from typing import TypedDict

from gateway.host.errors import HostError
from gateway.host.handover import SavedAdapter
from gateway.host.keys import key_name
from gateway.host.pipes import TailBuffer
from gateway.host.terminal import Terminal

Sink = Callable[[bytes], None]

_REPORT_EVERY = 2.0
_MAX_REPORT = 32 << 10
_FLOOD_REPORT = 8 << 10
# A program takes what arrives all at once for a paste, and Escape before a letter for Alt.
_KEYSTROKE_GAP = 0.1

log = logging.getLogger(__name__)


class _Input(TypedDict, total=False):
    text: str
    key: str
    settle: float  #: How many seconds without output count as quiet.


class TerminalAdapter:
    """Reports output in batches of bounded size and rate, and tells when it has gone quiet."""

    def __init__(self, open_terminal: Callable[[Sink], Terminal], emit: Sink) -> None:
        self.terminal = open_terminal(self._on_output)
        self._loop = asyncio.get_running_loop()
        self._emit = emit
        self._output = TailBuffer(_MAX_REPORT)
        self._reported = 0
        self._inputs: deque[bytes] = deque()
        self._queued = 0
        self._typed = 0
        self._refused = False
        self._quiet_after = 1.0
        self._typed_at = self._active_at = self._reported_at = self._loop.time()
        self._typing: asyncio.TimerHandle | None = None
        self._timer: asyncio.TimerHandle | None = None

    @property
    def backlog(self) -> int:
        return self._queued + self.terminal.input.backlog

    def write(self, lines: bytes) -> None:
        if not self.terminal.closed:
            self._inputs.extend(lines.splitlines())
            self._queued = sum(map(len, self._inputs))
            if not self._typing:
                self._type_next()

    def close(self, *, ended: bool, status: int | None) -> None:
        """`ended` tells that the program ended by itself, which gets a last report."""
        self.terminal.close()
        for timer in (self._timer, self._typing):
            if timer:
                timer.cancel()
        if ended:
            self._report(settled=True, ended=True, status=status)

    def hand_over(self) -> SavedAdapter:
        return SavedAdapter(
            terminal=self.terminal.hand_over(),
            output=self._output.hand_over(),
            reported=self._reported,
            inputs=list(self._inputs),
            typed=self._typed,
            refused=self._refused,
            quiet_after=self._quiet_after,
            typed_at=self._typed_at,
            active_at=self._active_at,
            reported_at=self._reported_at,
            types_at=self._typing.when() if self._typing else None,
            checks_at=self._timer.when() if self._timer else None,
        )

    def take_over(self, saved: SavedAdapter) -> None:
        self._output.take_over(saved.output)
        self._reported, self._reported_at = saved.reported, saved.reported_at
        self._inputs, self._queued = deque(saved.inputs), sum(map(len, saved.inputs))
        self._typed, self._typed_at, self._refused = saved.typed, saved.typed_at, saved.refused
        self._quiet_after, self._active_at = saved.quiet_after, saved.active_at
        if saved.types_at is not None:
            self._typing = self._loop.call_at(saved.types_at, self._type_next)
        if saved.checks_at is not None:
            self._timer = self._loop.call_at(saved.checks_at, self._check)

    def _type_next(self) -> None:
        self._typing = None
        while self._inputs and not self._typing:
            line = self._inputs.popleft()
            self._queued -= len(line)
            try:
                self._apply(json.loads(line))
            except (ValueError, TypeError, AttributeError, RecursionError, HostError) as error:
                log.warning("skipping a line of input for a terminal: %r", error)

    def _apply(self, given: _Input) -> None:
        if "settle" in given and 0 < given["settle"] <= 3600:
            self._quiet_after = given["settle"]
        if "text" in given or "key" in given:
            self._typed, self._typed_at = self._typed + 1, self._loop.time()
            key = self.terminal.key(key_name(given["key"])) if "key" in given else b""
            self._type(given.get("text", "").encode(errors="replace") + key)
            self._typing = self._loop.call_later(_KEYSTROKE_GAP, self._type_next)
        if self._timer:  # It may be set for a longer wait than now applies.
            self._timer.cancel()
            self._timer = None
        self._note_activity()

    def _type(self, data: bytes) -> None:
        after_refusal, self._refused = self._refused, False
        if after_refusal and data == self.terminal.key("enter"):  # It would enter an empty line.
            return
        try:
            self.terminal.check_lines(data)
        except HostError as error:
            self._refused = True
            self._report(settled=False, refused=str(error))
        else:
            self.terminal.input.write(data)
            self.terminal.note_typed(data)

    def _on_output(self, data: bytes) -> None:
        self._output.append(data)
        self._note_activity()

    def _note_activity(self) -> None:
        self._active_at = self._loop.time()
        if not self._timer:
            self._reported_at = self._active_at
            self._timer = self._loop.call_later(min(self._quiet_after, _REPORT_EVERY), self._check)

    def _check(self) -> None:
        now = self._loop.time()
        quiet_at = self._active_at + self._quiet_after
        if now >= quiet_at:
            self._timer = None
            self._report(settled=True)
            return
        if now >= self._reported_at + _REPORT_EVERY:
            self._reported_at = now
            if self._output.end > self._reported:
                self._report(settled=False)
        due = min(quiet_at, self._reported_at + _REPORT_EVERY)
        self._timer = self._loop.call_at(due, self._check)

    def _report(self, **fields: object) -> None:
        output, fresh = self._output.since(self._reported), self._output.end - self._reported
        if fresh > len(output):
            output = output[-_FLOOD_REPORT:]
        self._reported = self._output.end
        report = {
            "output": base64.b64encode(output).decode(),
            "skipped": fresh - len(output),
            "columns": self.terminal.columns,
            "rows": self.terminal.rows,
            "attached": bool(self.terminal.viewers),
            "typed": self._typed,
            "elapsed": round(self._loop.time() - self._typed_at, 3),
            **fields,
        }
        self._emit(json.dumps(report).encode() + b"\n")
