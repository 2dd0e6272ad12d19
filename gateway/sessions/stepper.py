"""Running a session's inputs: each gets a `Step` of the present, and ends in the store."""

import time
from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

from gateway.sessions.durable_state import DurableState
from gateway.sessions.machine import clocks, stale
from gateway.sessions.machine.state import SessionState
from gateway.sessions.machine.step import Step
from gateway.sessions.rights import RightsSource
from gateway.sessions.sleep import SleepWatch

P = ParamSpec("P")
T = TypeVar("T")


class Stepper:
    """Adds to the stored state what only a running gateway knows, such as the time and rights."""

    def __init__(
        self, durable: DurableState, rights: RightsSource, sleep: SleepWatch, *, current: bool
    ) -> None:
        self.durable, self._rights, self.sleep = durable, rights, sleep
        self.current = current  #: The session's chat is on it.
        self.caught_up = False  #: The agent's output has been read up to the present.
        self.http_calls = 0  #: How many of the gateway's tools the agent is calling over HTTP.
        self._working_since: float | None = None

    @property
    def state(self) -> SessionState:
        return self.durable.state

    @property
    def has_slept(self) -> bool:
        """Whether the deadlines are wrong until the next step, because the machine has slept."""
        return self.sleep.slept(self.state.woke_at, time.time()) > 0

    async def run(
        self, change: Callable[Concatenate[Step, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Apply one of the machine's inputs, and store the result."""
        return await self.durable.apply(self.begin, lambda t: change(t.step, *args, **kwargs))

    def peek(self) -> Step:
        """A `Step` to ask the machine about, and not to change."""
        return Step(
            record=self.durable.record,
            state=self.state,
            policy=self.durable.policy,
            now=time.time(),
            rights_for=self._rights.rights,
            saved_rules=self.durable.saved_rules,
            current=self.current,
            caught_up=self.caught_up,
            serving_http_call=self.http_calls > 0,
        )

    def begin(self) -> Step:
        """A `Step` to change, with the time since the last one accounted for."""
        step = self.peek()
        if slept := self.sleep.slept(self.state.woke_at, step.now):
            clocks.slept(step, slept)
        if (since := self._working_since) is not None:
            stale.discount(step, step.now - since - self.sleep.slept(since, step.now))
            self._working_since = step.now
        return step

    def end(self, step: Step) -> None:
        """The step has taken effect."""
        working = self.caught_up and self.state.turn and not self.state.asks
        self._working_since = step.now if working else None
