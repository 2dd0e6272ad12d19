"""Taking the checkpoints that a session asks for, and then having each turn's receipt posted."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Literal, TypeVar

from gateway.base.tasks import Tasks, describe, keep_running, log_retry
from gateway.contract.extension import UserError
from gateway.kit.checkpoints import Checkpoints
from gateway.kit.retrying import retry_until_stored
from gateway.outbox.progress import ProgressMessages
from gateway.sessions import tool_gate
from gateway.sessions.launch import Launcher
from gateway.sessions.machine import receipts, turn_log
from gateway.sessions.machine.receipts import Changes
from gateway.sessions.machine.state import Checkpoint, TurnLog
from gateway.sessions.policy import CHECKPOINT_WAIT
from gateway.sessions.stepper import Stepper

log = logging.getLogger(__name__)

T = TypeVar("T")

_RECEIPT_DELAY = 2.0  # After this, a receipt is posted without the files and completed later.
_CATCH_UP_TIMEOUT = 10.0


class Checkpointer:
    """Works beside a session's turns. Only a tool call, and never an answer, waits for it."""

    def __init__(
        self, steps: Stepper, launcher: Launcher, progress: ProgressMessages, tasks: Tasks
    ) -> None:
        self._steps, self._durable = steps, steps.durable
        self._launcher, self._progress, self._tasks = launcher, progress, tasks
        self._task: asyncio.Task[None] | None = None
        self._gate_lock, self._gate_closed = asyncio.Lock(), False
        self._repository: Literal["unknown", "found", "missing"] = "unknown"  # At the last look.
        self._looked_for = 0  # The checkpoint for which `.git` was last looked for.

    def ensure_running(self) -> None:
        if self._has_work and (not self._task or self._task.done()):
            name = f"checkpoints of session {self._durable.record.id}"
            self._task = self._tasks.spawn(keep_running(self._run, partial(log_retry, name)), name)

    async def before_input(self) -> None:
        """Return once the agent cannot outrun a checkpoint by getting its next line."""
        if due := self._due:
            await self._update_gate()
            left = max(due.asked_at + CHECKPOINT_WAIT - time.time(), 0.001)
            await self._durable.until(
                lambda: not turn_log.holds_back_input(self._steps.state), left
            )

    async def wait_for_records(self) -> None:
        """Give the records of the turns that have ended a moment to be completed."""
        await self._durable.until(lambda: not self._steps.state.ended_turns, CHECKPOINT_WAIT)

    @property
    def _due(self) -> Checkpoint | None:
        """Where there was no repository last time, the next look waits until the model thinks."""
        state = self._steps.state
        needed = state.turn or state.ended_turns or turn_log.holds_back_input(state)
        return turn_log.due(state) if needed or self._repository != "missing" else None

    @property
    def _has_work(self) -> bool:
        return not self._durable.deleted and bool(self._steps.state.ended_turns or self._due)

    async def _run(self) -> None:
        while await self._durable.until(lambda: True) and self._has_work:
            if due := self._due:
                await self._take(due.number)
            else:
                turn = self._steps.state.ended_turns[0]
                changes = await self._with_early_receipts(self._compare(turn))
                await self._post(turn, partial(receipts.complete, changes=changes))

    # Checkpoints

    async def _take(self, number: int) -> None:
        await self._update_gate()
        checkpoint_id, problem = await self._with_early_receipts(self._snapshot(number))
        # Only the agent's output shows whether the agent was quicker.
        await self._durable.until(
            lambda: self._steps.caught_up or not self._steps.state.process, _CATCH_UP_TIMEOUT
        )
        store = partial(
            self._durable.apply,
            self._steps.begin,
            lambda transition: turn_log.taken(transition.step, number, checkpoint_id, problem),
            replayable=not (checkpoint_id or problem),
        )
        await retry_until_stored(store)  # One taken anew would have the agent's changes in it.
        await self._update_gate()

    async def _snapshot(self, number: int) -> tuple[str | None, str]:
        """The checkpoint's id, or why there is none. Neither, outside a repository."""

        async def take() -> str | None:
            if not await self._may_be_in_repository(number):
                return None
            if not (checkpoint_id := await self._checkpoints().take()):
                self._repository = "unknown"
            return checkpoint_id

        try:
            return await self._despite_outages(take), ""
        except (UserError, OSError) as error:
            log.warning("session %s: no checkpoint: %s", self._durable.record.id, describe(error))
            return None, f"No checkpoint could be taken: {describe(error)}"

    async def _may_be_in_repository(self, number: int) -> bool:
        """Asking git would cost a process for each turn, also where there is no repository."""
        if self._repository != "found" and self._looked_for != number:
            found = await self._launcher.workspace(self._durable.record).nearest(".git")
            self._repository, self._looked_for = "found" if found else "missing", number
        return self._repository == "found"

    async def _update_gate(self) -> None:
        """Without the gate the agent may be quicker, and its turn's record then says so."""
        record = self._durable.record
        async with self._gate_lock:
            with suppress(OSError):
                due = turn_log.due(self._steps.state)
                closed = due is not None and await self._may_be_in_repository(due.number)
                if closed != self._gate_closed:
                    folder, gate = self._launcher.readable(record), self._launcher.gate(record)
                    await tool_gate.set_closed(folder, gate, closed)
                    self._gate_closed = closed

    async def _despite_outages(self, work: Callable[[], Awaitable[T]]) -> T:
        machine = self._launcher.machine(self._durable.record)
        return await machine.retrying(work, self._durable.policy.machine_wait)

    def _checkpoints(self) -> Checkpoints:
        return Checkpoints(self._launcher.workspace(self._durable.record))

    # Receipts

    async def _compare(self, turn: TurnLog) -> Changes:
        before, after = turn.before.id, turn.after and turn.after.id
        if not (before and after) or before == after:
            return Changes()

        async def compare() -> Changes:
            workspace, edited_since = self._launcher.workspace(self._durable.record), []
            files = await self._checkpoints().changes(before, after)
            if gap := turn_log.unwatched(turn):
                for file in files:
                    found = await workspace.stat(file.path)
                    if found and gap[0] < found.modified_at <= gap[1]:
                        edited_since.append(file.path)
            return Changes(files, edited_since)

        try:
            return await self._despite_outages(compare)
        except (UserError, OSError) as error:
            return Changes(problem=f"The checkpoints could not be compared: {describe(error)}")

    async def _with_early_receipts(self, work: Awaitable[T]) -> T:
        working = asyncio.ensure_future(work)
        try:
            while not (await asyncio.wait([working], timeout=_RECEIPT_DELAY))[0]:
                for turn in self._steps.state.ended_turns:
                    if turn.awaits_receipt:
                        await self._post(turn, receipts.post_early)
            return working.result()
        finally:
            working.cancel()

    async def _post(self, turn: TurnLog, post: Callable[..., None]) -> None:
        """The receipt takes over the turn's progress message, in the step's own transaction."""
        session = self._durable.record.id
        shown = (
            await self._progress.message_id(session, turn.work_id) if turn.awaits_receipt else None
        )
        await self._durable.apply(
            self._steps.begin,
            lambda transition: post(transition.step, turn.id, replaces=shown),
            also=partial(self._progress.hand_over, session=session) if shown else None,
        )
