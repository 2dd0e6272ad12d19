"""The limit on live agents. Sessions get a seat in the order in which they asked."""

import asyncio

from gateway.app.context import Context
from gateway.base.bus import Stepped
from gateway.base.tasks import wait_for
from gateway.sessions.machine import clock
from gateway.sessions.machine.step import Step
from gateway.sessions.session import Runner

_SECOND_LOOK = 60.0  # A task that spares its agent grows old without any event.


class Seats:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.taken: set[Runner] = set()
        self._line: dict[Runner, asyncio.Event] = {}
        context.bus.listen(Stepped, lambda _: self._stir())

    async def take(self, runner: Runner) -> bool:
        """Wait for a seat, making room if possible. False if the session no longer wants one."""
        self._line[runner] = stirred = asyncio.Event()
        told = False
        try:
            while runner.state.messages:
                limit = self._context.config.sessions.max_live
                short = len(self.taken) + list(self._line).index(runner) + 1 - limit
                if short <= 0:
                    self.taken.add(runner)
                    return True
                if short > sum(map(_is_leaving, self.taken)):
                    if idlest := self._idlest():
                        await idlest.step(clock.evict)
                        continue
                    if not told and not any(map(_is_settling, self.taken)):
                        told = True
                        notice = f"All {limit} places for agents are busy. Your message is waiting."
                        await runner.step(Step.tell, notice)
                await wait_for(stirred, _SECOND_LOOK)
            return False
        finally:
            del self._line[runner]
            self._stir()

    def leave(self, runner: Runner) -> None:
        self.taken.discard(runner)
        self._stir()

    def _stir(self) -> None:
        for stirred in self._line.values():
            stirred.set()

    def _idlest(self) -> Runner | None:
        idle = [r for r in self.taken if clock.is_dispensable(r.peek()) and not _is_leaving(r)]
        return min(idle, key=lambda runner: runner.state.quiet_since or 0, default=None)


def _is_leaving(runner: Runner) -> bool:
    return bool(runner.state.process and runner.state.process.ending)


def _is_settling(runner: Runner) -> bool:
    return runner.view.state == "working" and not (runner.state.turn or runner.state.messages)
