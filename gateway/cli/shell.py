"""`gateway shell`."""

from __future__ import annotations

import asyncio
import os
import sys
from dataclasses import replace
from typing import TYPE_CHECKING

import click

from gateway.base.printable import printable
from gateway.base.wording import unknown_name
from gateway.cli.operator import Operator
from gateway.cli.output import say

if TYPE_CHECKING:
    from gateway.config.model import Config
    from gateway.contract.backend import Backend, Launch

_PIPED_TIMEOUT = 600.0


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--agent", metavar="NAME", help="Needed only if several agents are confined.")
@click.argument("program", nargs=-1, type=click.UNPROCESSED)
@click.pass_obj
def shell(operator: Operator, agent: str | None, program: tuple[str, ...]) -> None:
    """Run a shell, or PROGRAM, in a confined agent's sandbox.

    It has the agent's home, workspace and environment, so this is how to sign the agent in and
    change its own settings. Ctrl-] ends it. No gateway has to be running.
    """
    sys.exit(asyncio.run(_run(operator.config, _chosen(operator.config, agent), program)))


def _chosen(config: Config, named: str | None) -> str:
    confined = list(filter(config.is_confined, config.agents))
    if named and named not in config.agents:
        raise click.UsageError(f"{named}: {unknown_name('agent', named, config.agents)}")
    here = [name for name in confined if name in config.agents_here]
    far = named or (confined[0] if confined and not here else None)
    if far and far not in config.agents_here:
        raise click.ClickException(
            f"{far} runs on another machine ({config.agents[far].machine}), and this command "
            f"reaches only sandboxes on this one. To sign it in, send /login {far} to the bot."
        )
    confined = here
    if not confined or (named and named not in confined):
        who = f"{named} is not" if named else "No agent is"
        raise click.ClickException(f"{who} confined, so run the program in your own shell.")
    if not named and len(confined) > 1:
        raise click.UsageError(
            f"Put --agent NAME after `shell`, for one of: {', '.join(confined)}."
        )
    return named or confined[0]


async def _run(config: Config, agent: str, program: tuple[str, ...]) -> int:
    from gateway.cli import in_sandbox
    from gateway.config.launches import plain_launch
    from gateway.contract.backend import Invocation

    backend, launch = plain_launch(config, agent)
    async with in_sandbox.opened(config, agent, launch.agent.workspace) as sandbox:
        env = {**launch.env, "PATH": await _search_path(backend, launch)}
        launch = replace(launch, env=env, link=sandbox)
        argv = await _found(launch, program)
        if not in_sandbox.has_terminal():
            return await _run_piped(launch, argv)
        if not program:
            say(f"This shell is in a sandbox of {agent}. `exit` leaves it.", err=True)
        return await in_sandbox.run_in_terminal(sandbox, launch, Invocation(argv))


async def _search_path(backend: Backend, launch: Launch) -> str:
    """The agent's program can be called by its name, even if the config gives a path."""
    folders = [program.rpartition("/")[0] for program in (await backend.needs(launch)).programs]
    return os.pathsep.join(filter(None, [*folders, launch.env.get("PATH", os.defpath)]))


async def _found(launch: Launch, program: tuple[str, ...]) -> list[str]:
    for name in program[:1] or (launch.env.get("SHELL", "bash"), "sh"):
        if path := await launch.workspace.which(name):
            return [path, *program[1:]]
    raise click.ClickException(
        f"The sandbox has no program {name}. If it is outside the system's folders, "
        "list its folder in `confine.read`."
    )


async def _run_piped(launch: Launch, argv: list[str]) -> int:
    stdin = b"" if os.isatty(0) else await asyncio.to_thread(sys.stdin.buffer.read)
    done = await launch.workspace.run(argv, stdin=stdin, timeout=_PIPED_TIMEOUT)
    for text, stream in ((done.stdout, sys.stdout), (done.stderr, sys.stderr)):
        stream.write(printable(text) if stream.isatty() else text)
    if done.timed_out or done.code is None:
        raise click.ClickException(f"{argv[0]} did not finish within {_PIPED_TIMEOUT:g} s.")
    return done.code if done.code >= 0 else 128 - done.code
