"""Waiting until a session's machine is in reach."""

from __future__ import annotations

import time
from functools import partial
from typing import TYPE_CHECKING

from gateway.machines.link import Status
from gateway.machines.machines import Machines
from gateway.sessions.placement import Placement
from gateway.store.sessions import UNPLACED

if TYPE_CHECKING:
    from gateway.sessions.session import Session

_LONGEST_WAIT = 5.0  # The event loop's timers stand still while the gateway's machine sleeps.


class MachineWait:
    def __init__(self, machines: Machines, placement: Placement) -> None:
        self._machines, self._placement = machines, placement

    async def in_reach(self, session: Session) -> bool:
        """True at once if it is. Otherwise it waits a while, and the session should look again."""
        state, status = session.process, self._status(session)
        link = self._machines.of(session.record.machine).link
        changes_within = partial(
            self._machines.changed.wait_for, lambda: self._status(session) != status
        )
        if status == "connected" and session.record.machine == UNPLACED:
            await state.placed(self._placement.choose(session.record))
        elif status == "connected":
            await state.machine_in_reach()
            return True
        elif status == "forgotten":
            await state.machine_forgotten()
        elif link and status == "unreachable":
            if link.name in self._machines.owed_a_stop and state.launch_id and not state.stopping:
                await state.end("shutdown", 0)  # That stop may have had no gateway.
            await state.machine_out_of_reach(link.since)
            if not await changes_within(min(state.machine_deadline - time.time(), _LONGEST_WAIT)):
                await state.give_up_overdue()
        else:  # No message fails yet: the machine may have come back while no gateway ran.
            await changes_within(_LONGEST_WAIT)
        return False

    def _status(self, session: Session) -> Status:
        """For a session that has no machine yet, the best among those that it could have."""
        record = session.record
        if record.machine == UNPLACED:
            links = [m.link for m in self._machines.for_agent(record.agent) if m.link]
            found = {link.status for link in links}
            best: tuple[Status, ...] = ("connected", "connecting", "unreachable")
            return next((status for status in best if status in found), "forgotten")
        link = self._machines.of(record.machine).link
        if link and link.status == "connected" and not link.is_up:
            return "connecting"
        return link.status if link else "connected"
