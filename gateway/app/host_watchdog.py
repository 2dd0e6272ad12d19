"""Telling those who wait of a host that cannot work, and getting rid of one that is frozen."""

import asyncio
import logging
from collections import Counter, defaultdict
from contextlib import suppress

from gateway.base.markdown import code, escape, shorten
from gateway.base.tasks import describe, keep_running
from gateway.base.wording import format_duration
from gateway.config.model import LiveConfig
from gateway.contract.extension import StoreError, UserError
from gateway.host import ownership
from gateway.hosts.client import HostUnavailable
from gateway.hosts.supervision import wake_or_kill
from gateway.machines.machines import Machines
from gateway.sessions.manager import SessionManager
from gateway.sessions.session import Session

log = logging.getLogger(__name__)

#: Silence is counted in pings and not by the clock, so that the machine's sleep is none.
_PING_EVERY = 3.0
_WARN_AFTER = 9.0
_KILL_AFTER = 60.0


class HostWatchdog:
    """The next host ends a killed one's agents, and their sessions then say what was cut off."""

    def __init__(self, config: LiveConfig, machines: Machines, sessions: SessionManager) -> None:
        self._config, self._machines, self._sessions = config, machines, sessions
        self.problem: str | None = None
        #: By machine, which session was told of what.
        self._warned: defaultdict[str | None, set[tuple[str, str]]] = defaultdict(set)
        self._spool_failures: Counter[str | None] = Counter()  # Rounds in a row, by other machine.

    async def run(self) -> None:
        await keep_running(self._watch, lambda error: log.error("watchdog: %s", describe(error)))

    async def _watch(self) -> None:
        silences: Counter[int] = Counter()  # Missed pings in a row, by the host's pid.
        failures, state_dir = 0, self._config.current.state_dir
        while True:
            reply, _ = await asyncio.gather(self._ping(), asyncio.sleep(_PING_EVERY))
            await self._watch_other_machines()
            if not reply:
                silences, failures, self.problem = Counter(), 0, None
                self._warned.pop(None, None)
                continue
            failures += 1
            lasting = failures * _PING_EVERY >= _WARN_AFTER
            if not isinstance(reply, HostUnavailable):
                silences.clear()
                if lasting:
                    causes = ", ".join(sorted(set(reply.values())))
                    self.problem = f"the host cannot save output: {causes}"
                    await self._report_spool_errors(None, reply)
                continue
            frozen = ownership.live_hosts(state_dir) if reply.code == "timeout" else []
            silences.update(frozen)
            for pid in frozen:
                wake_or_kill(pid, kill=silences[pid] * _PING_EVERY >= self._patience)
            if lasting:
                await self._report_unavailable(reply, frozen=bool(frozen))

    async def _watch_other_machines(self) -> None:
        """Their links do the pinging, and tell of a host that does not answer."""
        for machine in self._machines.others:
            inside = machine.hosts.spool_errors_in_sandboxes
            if machine.link and (errors := machine.link.spool_errors | inside):
                self._spool_failures[machine.name] += 1
                if self._spool_failures[machine.name] * _PING_EVERY >= _WARN_AFTER:
                    await self._report_spool_errors(machine.name, errors)
            else:
                del self._spool_failures[machine.name]
                self._warned.pop(machine.name, None)

    async def _ping(self) -> HostUnavailable | dict[str, str]:
        """Return what is wrong: the whole host, or the spools of some launches, or none of them."""
        try:
            async with asyncio.timeout(_PING_EVERY):  # This also covers connecting.
                return await self._machines.own.hosts.spool_errors()
        except TimeoutError:
            return HostUnavailable("the host does not answer", "timeout")
        except HostUnavailable as error:
            return error

    @property
    def _patience(self) -> float:
        silence_timeout = self._config.current.sessions.silence_timeout
        return min(_KILL_AFTER, max(silence_timeout, _WARN_AFTER + _PING_EVERY))

    async def _report_unavailable(self, error: HostUnavailable, *, frozen: bool) -> None:
        self.problem = str(error)
        trouble = (
            f"is not answering. After {format_duration(self._patience)} of that it is replaced."
            if frozen
            else "cannot be reached. Work here waits for it; `gateway status` says why."
        )
        for session in self._sessions.active():
            if session.record.machine is None:
                await self._warn(session, trouble)

    async def _report_spool_errors(self, machine: str | None, errors: dict[str, str]) -> None:
        for session in self._sessions.active():
            error = errors.get(session.process.launch_id or "")
            if error and session.record.machine == machine:
                cause = escape(shorten(str(error), 200))
                trouble = f"cannot save the agent's output: {cause}. Work here waits for its disk."
                await self._warn(session, trouble)

    async def _warn(self, session: Session, trouble: str) -> None:
        warned = self._warned[machine := session.record.machine]
        where = f" on {code(machine)}" if machine else ""
        if (session.id, trouble) not in warned and session.view.state != "idle":
            # The next round tries again. A store that keeps failing sends a warning of its own.
            with suppress(StoreError, UserError):
                await session.post(f"⚠️ The host process, which runs the agents{where}, {trouble}")
                warned.add((session.id, trouble))
