"""Running a session's agent in the operator's terminal, until it ends or a chat takes over."""

import asyncio
import fcntl
import os
import signal
import subprocess
import termios
from contextlib import suppress
from dataclasses import replace

import click
import psutil
from pydantic import TypeAdapter

from gateway.base import locks
from gateway.base.tasks import call_unblocking, cancel
from gateway.cli import in_sandbox
from gateway.cli.operator import Operator
from gateway.cli.output import say
from gateway.config.model import Config
from gateway.contract.backend import Backend, Invocation, Launch, LaunchError
from gateway.hosts.attach import reset_terminal
from gateway.sessions.launch import session_launch
from gateway.sessions.terminal import OpenTerminal
from gateway.store.sessions import SessionRecord

_POLL = 0.2


def open_session(operator: Operator, session: str) -> int:
    """Returns the code to exit with."""
    terminal = OpenTerminal(locks.terminal_lock(operator.state_dir, session), os.getpid())
    if (lock := locks.acquire(terminal.lock)) is None:
        raise click.ClickException("That session is open in another terminal.")
    terminal.forget_requests()
    record = TypeAdapter(SessionRecord).validate_python(
        operator.call("sessions.lend", {"session": session})
    )
    try:
        if operator.config.is_confined(record.agent):
            code = asyncio.run(_run_confined(operator.config, record, terminal))
        else:
            code = _run(operator.config, record, terminal, lock)
    except (LaunchError, OSError) as error:
        raise click.ClickException(str(error)) from None
    taken_by = terminal.taken_by
    terminal.forget_requests()
    fcntl.flock(lock, fcntl.LOCK_UN)  # The agent's leftover processes lose it too.
    if taken_by is None:
        return code
    with suppress(OSError):  # The window may have been closed.
        say(f"{taken_by} took this conversation over in its chat, so the agent here was ended.")
        say(f"To get it back: gateway sessions open {session}")
    return 0


async def _command(backend: Backend, launch: Launch) -> Invocation:
    command = await call_unblocking(backend.terminal_command, launch) if launch.resume_id else None
    if not command:
        raise LaunchError("This conversation cannot be opened in a terminal from here.")
    return command


async def _run_confined(config: Config, record: SessionRecord, terminal: OpenTerminal) -> int:
    """The agent gets no share of the lock: if this process is killed, its sandbox ends."""
    if not in_sandbox.has_terminal():
        raise LaunchError("Opening a confined session needs a terminal on stdin and stdout.")
    backend, launch = session_launch(config, record)
    async with in_sandbox.opened(config, record.agent, launch.agent.workspace) as sandbox:
        command = await _command(backend, replace(launch, link=sandbox))
        ui = asyncio.create_task(in_sandbox.run_in_terminal(sandbox, launch, command))
        while not ui.done() and terminal.taken_by is None:
            await asyncio.wait([ui], timeout=_POLL)
        if ui.done():
            return ui.result()
        await cancel(ui)
        return 0


def _run(config: Config, record: SessionRecord, terminal: OpenTerminal, lock: int) -> int:
    modes = termios.tcgetattr(0) if in_sandbox.has_terminal() else None
    agent = _start(config, record, terminal, lock)
    if _wait(agent, terminal) is not None and modes:
        reset_terminal(modes)
    return agent.returncode if agent.returncode >= 0 else 128 - agent.returncode


def _start(
    config: Config, record: SessionRecord, terminal: OpenTerminal, lock: int
) -> subprocess.Popen[bytes]:
    backend, launch = session_launch(config, record)
    command = asyncio.run(_command(backend, launch))
    # Ctrl-C is for the agent. A handler, unlike SIG_IGN, is not inherited.
    signal.signal(signal.SIGINT, lambda *_: None)
    env = {**launch.env, **command.env, **terminal.environment}
    # The agent shares the lock, so that the chat still waits if this process is killed.
    return subprocess.Popen(command.argv, cwd=launch.agent.workspace, env=env, pass_fds=[lock])


def _wait(agent: subprocess.Popen[bytes], terminal: OpenTerminal) -> str | None:
    """Wait for the agent's end, and return who took over, if anybody did."""
    root = psutil.Process(agent.pid)
    for signum in (signal.SIGHUP, signal.SIGTERM):
        signal.signal(signum, lambda number, _: agent.send_signal(number))
    while (taken_by := terminal.taken_by) is None:
        with suppress(subprocess.TimeoutExpired):
            agent.wait(_POLL)
            return terminal.taken_by
    asyncio.run(terminal.end_agent(root))
    agent.wait()
    return taken_by
