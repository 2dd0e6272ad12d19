"""`Session.as_parent` and `Session.as_child`: the parts of a session that `Children` works with."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from gateway.contract.children import ChildReport
from gateway.contract.extension import UserError
from gateway.sessions.machine import children, reports
from gateway.sessions.machine.reports import Progress as Progress
from gateway.sessions.machine.step import Step
from gateway.sessions.message import Message
from gateway.sessions.stepper import Stepper
from gateway.store.ceiling import Ceiling

_STOP_TIMEOUT = 20.0


@dataclass(frozen=True, slots=True, kw_only=True)
class Directions:
    """What a parent's state asks of its children."""

    ceiling: Ceiling
    to_stop: tuple[str, ...]
    was_reset: bool  #: Nobody waits for them any more.


class ParentRole:
    def __init__(self, steps: Stepper) -> None:
        self._steps = steps

    @property
    def has_children(self) -> bool:
        """Whether any child owes this session a report."""
        return bool(self._steps.state.children)

    @property
    def directions(self) -> Directions:
        step = self._steps.peek()
        return Directions(
            ceiling=children.ceiling(step),
            to_stop=tuple(step.state.children_to_stop),
            was_reset=step.state.was_reset,
        )

    @property
    def next_expiry(self) -> float | None:
        return children.next_expiry(self._steps.peek())

    async def follow(self, progress: Mapping[str, Progress], stopped: Collection[str]) -> None:
        await self._steps.run(children.follow, progress, stopped)

    async def wake(self, child: str, message: Message, author: str) -> None:
        await self._steps.run(children.wake, child, message, author)


class ChildRole:
    def __init__(self, steps: Stepper) -> None:
        self._steps = steps

    @property
    def progress(self) -> Progress | None:
        """None while it owes no report."""
        return reports.progress(self._steps.peek())

    @property
    def reports(self) -> Sequence[ChildReport]:
        return tuple(self._steps.state.reports)

    async def send(self, message: Message, author: str, *, private: bool) -> None:
        await self._steps.run(reports.send, message, author, private=private)

    async def set_ceiling(self, inherited: Ceiling) -> None:
        own = self._steps.durable.record.ceiling
        ceiling = replace(inherited, read_only=own.read_only, only_tools=own.only_tools)
        if ceiling != own:
            await self._steps.run(Step.update, ceiling=ceiling)
            await self._steps.run(reports.stop_if_too_loose)

    async def stop(self, why: str) -> bool:
        return await self._steps.run(reports.stop, why)

    async def wait_for_stop(self) -> None:
        """So that a stop has its own report, and none of its words get into the next."""
        steps = self._steps
        if not await steps.durable.until(
            lambda: not reports.is_stopping(steps.state), _STOP_TIMEOUT
        ):
            raise UserError("That child is still stopping. Wait for its report.")

    async def add_unread(self, text: str) -> bool:
        return await self._steps.run(reports.add_unread, text)

    async def discard(self) -> None:
        await self._steps.run(reports.discard)

    async def acknowledge(self, report_id: str) -> None:
        await self._steps.run(reports.acknowledge, report_id)
