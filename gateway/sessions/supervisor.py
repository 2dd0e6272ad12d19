"""Giving each session that has a message a process, and following that process to its end."""

import asyncio
import contextlib
import logging
import time
import uuid

from gateway.app.context import Context
from gateway.base import locks
from gateway.base.tasks import Lanes, call_unblocking, describe
from gateway.contract.backend import Backend, Invocation, Launch, LaunchError
from gateway.hosts.client import HostError
from gateway.sessions.launch import Launcher
from gateway.sessions.machine import lifecycle
from gateway.sessions.machine.state import Process
from gateway.sessions.machine.step import Step
from gateway.sessions.pool import Seats
from gateway.sessions.process import Tether, ToolServer
from gateway.sessions.session import Runner

log = logging.getLogger(__name__)

_TERMINAL_POLL = 0.5


class Supervisor:
    def __init__(self, context: Context, launcher: Launcher, tools: ToolServer) -> None:
        self._context, self._launcher, self._tools = context, launcher, tools
        self._seats = Seats(context)
        self._lanes: Lanes[Runner] = Lanes("session", self._supervise)
        self._starting: set[str] = set()
        #: While this is clear, no agent is started and messages wait.
        self.open = asyncio.Event()
        self.open.set()

    def attend(self, runner: Runner) -> None:
        if runner.state.process:
            self._seats.taken.add(runner)
        if runner.state.process or runner.state.messages:
            self._lanes.wake(runner)

    @property
    def seated(self) -> list[Runner]:
        return list(self._seats.taken)

    async def clear_strays(self) -> None:
        """A crash can leave a process that no session knows. It was never given any work."""
        for launch in await self._context.host.launches():
            known = {r.state.process.launch for r in self._seats.taken if r.state.process}
            if launch.id not in known | self._starting:
                await self._context.host.forget(launch.id)

    async def close(self) -> None:
        await self._lanes.close()

    async def _supervise(self, runner: Runner) -> None:
        while True:
            await runner.until(lambda: True)  # Let a step that is under way finish.
            if runner.state.process:
                await Tether(runner, self._context.host, self._tools).hold()
                continue
            self._seats.leave(runner)
            if not runner.state.messages:
                return
            await self.open.wait()
            await self._wait_for_terminal(runner)
            if await self._seats.take(runner) and self.open.is_set():
                await self._start(runner)

    async def _wait_for_terminal(self, runner: Runner) -> None:
        lock = locks.terminal_lock(self._context.config.state_dir, runner.id)
        if locks.is_held(lock):
            notice = (
                "This conversation is open in a terminal. Your message waits until it is closed."
            )
            await runner.step(Step.tell, notice)
            while runner.state.messages and locks.is_held(lock):  # noqa: ASYNC110
                await asyncio.sleep(_TERMINAL_POLL)

    async def _start(self, runner: Runner) -> None:
        host, name = self._context.host, uuid.uuid4().hex
        self._starting.add(name)
        try:
            fingerprint = runner.policy.fingerprint
            try:
                backend, launch = await self._launcher.launch(runner.session, runner.state)
                command = await _prepare(backend, launch)
                codec = backend.codec(launch)
                folder, env = str(launch.agent.workspace), {**launch.env, **command.env}
                pid = await host.spawn(
                    name, command.argv, cwd=folder, env=env, terminal=command.terminal
                )
            except Exception as error:
                expected = isinstance(error, LaunchError | HostError)
                log.error("session %s: %s", runner.id, describe(error), exc_info=not expected)
                await runner.step(lifecycle.not_started, describe(error))
                return
            process = Process(
                launch=name,
                pid=pid,
                backend=backend.name,
                home=backend.home(launch),
                fingerprint=fingerprint,
                model=launch.agent.model,
                permissions=launch.agent.permissions,
                started_at=time.time(),
                resumed=launch.resume_id is not None,
                tools_token=launch.tools_token,
            )
            try:
                await runner.transact(lambda transition: transition.begin(process, codec))
            except Exception:
                with contextlib.suppress(HostError):
                    await host.forget(name)
                raise
            runner.live = True
            log.info("session %s: started %s as pid %d", runner.id, backend.name, pid)
        finally:
            self._starting.discard(name)


async def _prepare(backend: Backend, launch: Launch) -> Invocation:
    if not launch.agent.workspace.is_dir():
        raise LaunchError(f"its workspace {launch.agent.workspace} does not exist.")
    for folder in launch.readable:
        folder.mkdir(parents=True, exist_ok=True)
    return await call_unblocking(backend.command, launch)
