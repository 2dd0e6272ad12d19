"""Keeping schedules, and turning each occurrence into one prompt.

An occurrence is queued under a key of its own before its schedule moves on, so a crash in between
repeats nothing and loses nothing.
"""

import asyncio
import contextlib
import hashlib
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from pydantic import Field

from gateway.api import Address, Gateway, NotFound, Params, Sender, SessionView, UserError, shorten
from gateway_schedules import table, timing, wording
from gateway_schedules.table import Schedule

MAX_PROMPT_LENGTH = 4000
_CLOCK_CHECK_INTERVAL = 30.0
_BUSY_CHECK_INTERVAL = 2.0
_CLOCK_CORRECTION = 3 * 3600  # As in cron, a clock set back further had been wrong.


class Request(Params):
    prompt: str = Field(
        max_length=MAX_PROMPT_LENGTH,
        description="What the agent is told. It may have forgotten this conversation by then.",
    )
    at: str | None = Field(
        None,
        max_length=100,
        description="To fire once: 18:30, 2031-05-04 09:00, or a delay such as 20m or 1h30m.",
    )
    cron: str | None = Field(
        None, max_length=200, description="To repeat: five fields, such as 0 9 * * 1-5."
    )
    timezone: str | None = Field(
        None, max_length=100, description="Such as Europe/Berlin. The gateway's own by default."
    )
    heartbeat: bool = Field(False, description="Post nothing when there is nothing to report.")


class Scheduler:
    def __init__(
        self, gateway: Gateway, timezone: str, clock: Callable[[], float] = time.time
    ) -> None:
        self._gateway, self._timezone, self._clock = gateway, timezone, clock
        self._changed = asyncio.Event()
        self._firing_lock = asyncio.Lock()

    def draft(self, request: Request, to: Address, owner: Sender | None, key: str) -> Schedule:
        """The schedule that a request asks for, without storing it."""
        now, timezone = self._clock(), request.timezone or self._timezone
        if not request.prompt.strip():
            raise UserError("The prompt is empty.")
        if request.at and not request.cron:
            next_at: float | None = timing.moment(request.at, timezone, now)
        elif request.cron and not request.at:
            next_at = timing.next_occurrence(request.cron, timezone, now)
        else:
            raise UserError("Give either a time (at) or a cron expression (cron).")
        if next_at is None:
            raise UserError("That cron expression matches no date.")
        return Schedule(
            id=_id(to, key),
            to=to,
            prompt=request.prompt.strip(),
            cron=" ".join(request.cron.split()) if request.cron else None,
            timezone=timezone,
            heartbeat=request.heartbeat,
            owner=owner,
            next_at=next_at,
            planned_at=now,
        )

    async def create(
        self,
        request: Request,
        to: Address,
        owner: Sender | None,
        key: str,
        draft: Schedule | None = None,
        *,
        made_in: SessionView | None = None,
    ) -> Schedule:
        """Store a schedule, once for each key. `draft` is the one that an approval showed.

        It keeps the project of the session that it is `made_in`, once that has a machine.
        """
        if made := await self._gateway.transaction(partial(table.find, id=_id(to, key))):
            return made
        schedule = draft or self.draft(request, to, owner, key)
        # A workspace still begins with ~ if its machine has never been reached.
        if made_in and made_in.machine != "" and made_in.workspace.is_absolute():
            schedule = replace(
                schedule,
                project=made_in.project,
                workspace=made_in.workspace,
                agent=made_in.agent,
                machine=made_in.machine,
            )
        await self._gateway.transaction(partial(table.add, schedule=schedule))
        self._changed.set()
        return schedule

    async def listing(self, chat: Address | None) -> list[Schedule]:
        query = partial(table.of_chat, to=chat) if chat else table.every
        return await self._gateway.transaction(query)

    async def delete(self, id: str, chat: Address | None) -> None:
        """A chat deletes only its own schedules. The operator, with `chat` None, deletes any."""
        async with self._firing_lock:
            found = await self._gateway.transaction(partial(table.find, id=id))
            if not found or chat not in (None, found.to):
                raise NotFound(f"There is no schedule {shorten(id, 40)!r}.")
            await self._gateway.transaction(partial(table.delete, id=id))
        self._changed.set()

    async def run(self) -> None:
        while True:
            self._changed.clear()
            await self._sleep_until(await self.fire_due())

    async def fire_due(self) -> float | None:
        """Fire what is due. Returns when to call again, or None if there are no schedules."""
        now, transaction = self._clock(), self._gateway.transaction
        busy = [s for s in self._gateway.sessions() if await self._is_busy(s)]
        wake_at, failures = [], []
        async with self._firing_lock:
            ahead = partial(table.repeating_planned_after, moment=now + _CLOCK_CORRECTION)
            for schedule in await transaction(ahead):
                await self._advance(schedule, now)
            for schedule in await transaction(partial(table.due, now=now)):
                if schedule.cron and any(_may_serve(session, schedule) for session in busy):
                    wake_at.append(now + _BUSY_CHECK_INTERVAL)  # Its prompts must not pile up.
                    continue
                try:
                    await self._fire(schedule, now)
                except UserError as error:  # The others fire, and `gateway status` shows this.
                    failures.append(f"schedule {schedule.id}: {error}")
        if failures:
            raise UserError(failures[0])
        if earliest := await transaction(partial(table.earliest, after=now)):
            wake_at.append(earliest)
        return min(wake_at, default=None)

    async def _is_busy(self, view: SessionView) -> bool:
        """For a machine that is out of reach, one prompt waits in the chat, which is told so."""
        if view.state != "unreachable":
            return view.state in ("working", "asking")
        session = await self._gateway.session_manager.get(view.id)
        return session.details.busy_since is not None

    async def _fire(self, schedule: Schedule, now: float) -> None:
        await self._gateway.prompt(
            schedule.to,
            wording.prompt(schedule, now),
            key=f"{schedule.id}:{schedule.next_at:.0f}" if schedule.cron else schedule.id,
            on_behalf=schedule.owner,
            silent_if=wording.NOTHING_TO_REPORT if schedule.heartbeat else None,
            due=None if schedule.cron else schedule.next_at,
            workspace=schedule.workspace,
            agent=schedule.agent,
            machine=schedule.machine,
        )
        await self._advance(schedule, now)

    async def _advance(self, schedule: Schedule, now: float) -> None:
        if schedule.cron and (at := timing.next_occurrence(schedule.cron, schedule.timezone, now)):
            change = partial(table.plan, id=schedule.id, next_at=at, now=now)
        else:
            change = partial(table.delete, id=schedule.id)
        await self._gateway.transaction(change)

    async def _sleep_until(self, moment: float | None) -> None:
        """Check the clock often: a timer misses its jumps, and stops while the machine sleeps."""
        if moment is None:
            await self._changed.wait()
            return
        set_back = self._clock() - _CLOCK_CORRECTION
        while not self._changed.is_set() and set_back < (now := self._clock()) < moment:
            set_back = now - _CLOCK_CORRECTION
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(min(moment - now, _CLOCK_CHECK_INTERVAL)):
                    await self._changed.wait()


def _may_serve(session: SessionView, schedule: Schedule) -> bool:
    if session.address != schedule.to:
        return False
    if schedule.workspace and session.machine != schedule.machine:
        return False
    # By its name too: a schedule whose worktree has been removed runs in the main folder.
    return not schedule.workspace or (
        session.workspace == schedule.workspace or session.project == schedule.project
    )


def _id(to: Address, key: str) -> str:
    return hashlib.sha256(f"{to.channel}:{to.chat}:{key}".encode()).hexdigest()[:10]
