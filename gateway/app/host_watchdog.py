"""Noticing a host that does not answer, telling those who wait, and getting rid of it."""

import asyncio
import logging
import os
import signal
from collections import Counter
from contextlib import suppress

from gateway.base.tasks import describe, keep_running
from gateway.base.wording import format_duration
from gateway.config.model import LiveConfig
from gateway.contract.extension import StoreError, UserError
from gateway.host import ownership
from gateway.hosts.client import HostClient, HostUnavailable
from gateway.sessions.manager import SessionManager

log = logging.getLogger(__name__)

#: Silence is counted in pings and not by the clock, so that the machine's sleep is none.
_PING_EVERY = 3.0
_WARN_AFTER = 9.0
_KILL_AFTER = 60.0


class HostWatchdog:
    """The next host ends a killed one's agents, and their sessions then say what was cut off."""

    def __init__(self, config: LiveConfig, host: HostClient, sessions: SessionManager) -> None:
        self._config, self._host, self._sessions = config, host, sessions
        self.problem: str | None = None

    async def run(self) -> None:
        await keep_running(self._watch, lambda error: log.error("watchdog: %s", describe(error)))

    async def _watch(self) -> None:
        silences: Counter[int] = Counter()  # Missed pings in a row, by the host's pid.
        warned: set[str] = set()
        failures, state_dir = 0, self._config.current.state_dir
        while True:
            error, _ = await asyncio.gather(self._ping(), asyncio.sleep(_PING_EVERY))
            if not error:
                silences, warned, failures, self.problem = Counter(), set(), 0, None
                continue
            failures += 1
            frozen = ownership.live_hosts(state_dir) if error.code == "timeout" else []
            silences.update(frozen)
            for pid in frozen:
                _wake_or_kill(pid, kill=silences[pid] * _PING_EVERY >= self._patience)
            if failures * _PING_EVERY >= _WARN_AFTER:
                self.problem = str(error)
                await self._warn(warned, frozen=bool(frozen))

    async def _ping(self) -> HostUnavailable | None:
        try:
            async with asyncio.timeout(_PING_EVERY):  # This also covers connecting.
                await self._host.ping()
        except TimeoutError:
            return HostUnavailable("the host does not answer", "timeout")
        except HostUnavailable as error:
            return error
        return None

    @property
    def _patience(self) -> float:
        silence_timeout = self._config.current.sessions.silence_timeout
        return min(_KILL_AFTER, max(silence_timeout, _WARN_AFTER + _PING_EVERY))

    async def _warn(self, warned: set[str], *, frozen: bool) -> None:
        notice = "⚠️ The host process, which runs the agents, " + (
            f"is not answering. After {format_duration(self._patience)} of that it is replaced."
            if frozen
            else "cannot be reached. Work here waits for it; `gateway status` says why."
        )
        for session in self._sessions.active():
            if session.id not in warned and session.view.state != "idle":
                with suppress(StoreError, UserError):  # The next round tries again.
                    await session.post(notice)
                    warned.add(session.id)


def _wake_or_kill(pid: int, *, kill: bool) -> None:
    """A host that a signal has stopped only needs another, and then nothing is lost."""
    if kill:
        log.error("killing the host (pid %d), which does not answer", pid)
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL if kill else signal.SIGCONT)
