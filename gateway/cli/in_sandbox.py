"""Running a program for the operator in a confined agent's sandbox."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import click

from gateway.base.tasks import cancel
from gateway.cli.output import say
from gateway.config.model import Config
from gateway.contract.backend import Invocation, Launch, LaunchError
from gateway.host.results import Exit
from gateway.hosts.attach import join
from gateway.hosts.client import Client, HostError
from gateway.sandboxes.checks import why_no_sandbox
from gateway.sandboxes.notices import MAX_REFUSALS
from gateway.sandboxes.temporary import temporary_sandbox

_LAUNCH = "terminal"
_LONG_POLL = 600.0
_EXIT_TIMEOUT = 10.0


def has_terminal() -> bool:
    return os.isatty(0) and os.isatty(1)


@asynccontextmanager
async def opened(config: Config, agent: str, folder: Path) -> AsyncIterator[Client]:
    """A sandbox of its own, whose warnings and refusals go to stderr."""
    async with AsyncExitStack() as stack:
        try:
            sandbox = await stack.enter_async_context(temporary_sandbox(config, agent, folder))
        except LaunchError as error:
            why = await why_no_sandbox(config, error)
            raise click.ClickException(f"{agent} is confined. {why.text} {why.fix}") from None
        for warning in sandbox.built.warnings:
            say(warning, "yellow", err=True)
        yield sandbox
        if refused := ", ".join(sandbox.refused()[:MAX_REFUSALS]):
            advice = f"`confine.network` under [agents.{agent}] allows an address."
            with suppress(OSError):  # The window may have been closed.
                say(f"The sandbox refused {refused}. {advice}", "yellow", err=True)


async def run_in_terminal(sandbox: Client, launch: Launch, command: Invocation) -> int:
    """Returns the code to exit with. Ctrl-] ends the program.

    It gets a terminal of the sandbox's own, and never the operator's, into which it could type.
    """
    cwd, env = str(launch.agent.workspace), {**launch.env, **command.env}
    pid = await sandbox.spawn(_LAUNCH, command.argv, cwd=cwd, env=env, terminal=True)
    ending = asyncio.create_task(_wait_for_exit(sandbox))
    try:
        if await join(sandbox, pid):
            await sandbox.stop(_LAUNCH)
        exit = await asyncio.wait_for(ending, _EXIT_TIMEOUT)
    finally:
        await cancel(ending)
        with suppress(HostError):  # The program gets its grace, which the sandbox's end gives none.
            await sandbox.stop(_LAUNCH)
    return 128 + exit.signal if exit.signal else exit.code or 0


async def _wait_for_exit(sandbox: Client) -> Exit:
    """The host's own record of the output is not needed, and left to grow would block it."""
    output = await sandbox.read(_LAUNCH, 0)
    while not output.exit:
        output = await sandbox.read(_LAUNCH, output.end, trim=output.end, wait=_LONG_POLL)
    return output.exit
