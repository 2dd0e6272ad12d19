"""`gateway sessions`."""

import fcntl
import time

import click

from gateway.base import locks
from gateway.cli.operator import Operator
from gateway.cli.output import ago, json_option, print_json, say, table
from gateway.cli.status import print_sessions


@click.group(invoke_without_command=True)
@click.option("--archived", is_flag=True, help="List the archived ones instead.")
@json_option
@click.pass_context
def sessions(context: click.Context, archived: bool, as_json: bool) -> None:
    """List sessions, or work with one."""
    if not context.invoked_subcommand:
        listed = context.obj.call("sessions.list", {"archived": archived, "limit": 1000})
        (print_json if as_json else print_sessions)(listed)


@sessions.command()
@click.argument("session")
@click.option(
    "-n", "--entries", type=click.IntRange(1, 1000), default=50, help="How many, from the end."
)
@json_option
@click.pass_obj
def history(operator: Operator, session: str, entries: int, as_json: bool) -> None:
    """Show what was said in a session."""
    found = operator.call("sessions.history", {"session": session, "limit": entries})
    if as_json:
        return print_json(found)
    for entry in found:
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(entry["at"]))
        say(f"{when} {entry['role']} {entry['author'] or ''}", "cyan")
        say(entry["text"])
    return None


@sessions.command()
@click.argument("words", nargs=-1, required=True)
@json_option
@click.pass_obj
def search(operator: Operator, words: tuple[str, ...], as_json: bool) -> None:
    """Search the history of every session."""
    hits = operator.call("sessions.search", {"query": " ".join(words)})
    if as_json:
        return print_json(hits)
    rows = ((hit["session"], ago(hit["at"]), hit["role"], hit["text"]) for hit in hits)
    return table(("session", "when", "who", "text"), rows, "Nothing holds all of those words.")


@sessions.command()
@json_option
@click.pass_obj
def journal(operator: Operator, as_json: bool) -> None:
    """Show who created, forked, archived and deleted sessions."""
    entries = operator.call("sessions.journal", {})
    if as_json:
        return print_json(entries)
    rows = ((ago(e["at"]), e["action"], e["session"], e["cause"], e["outcome"]) for e in entries)
    return table(("when", "action", "session", "cause", "outcome"), rows, "The journal is empty.")


def _add_simple_command(name: str, summary: str, done: str) -> None:
    @sessions.command(name, help=summary)
    @click.argument("session")
    @json_option
    @click.pass_obj
    def command(operator: Operator, session: str, as_json: bool) -> None:
        result = operator.call(f"sessions.{name}", {"session": session})
        if as_json:
            print_json(result)
        else:
            say(done)


_add_simple_command(
    "stop", "End a session's turn, sparing its background work.", "Its turn, if any, is ending."
)
_add_simple_command("delete", "Delete a session and its history.", "Deleted.")
_add_simple_command(
    "release", "Carry on although some of an agent's processes cannot be ended.", "Released."
)


@sessions.command("open")
@click.argument("session")
@click.pass_obj
def open_(operator: Operator, session: str) -> None:
    """Continue a session in the agent's own terminal UI. Its chat waits until you leave."""
    import asyncio
    import signal
    import subprocess

    from gateway.base.tasks import call_unblocking
    from gateway.contract.backend import LaunchError
    from gateway.sessions.launch import session_launch
    from gateway.store.sessions import SessionRecord

    operator.call("sessions.get", {"session": session})
    if (lock := locks.acquire(locks.terminal_lock(operator.state_dir, session))) is None:
        raise click.ClickException("That session is open in another terminal.")
    stored = SessionRecord(**operator.call("sessions.lend", {"session": session}))
    try:
        backend, launch = session_launch(operator.config, stored)
        command = (
            asyncio.run(call_unblocking(backend.terminal_command, launch))
            if launch.resume_id
            else None
        )
        if not command:
            raise LaunchError("This conversation cannot be opened in a terminal from here.")
        # Ctrl-C is for the agent. A handler, unlike SIG_IGN, is not inherited.
        signal.signal(signal.SIGINT, lambda *_: None)
        env = {**launch.env, **command.env}
        # The agent shares the lock, so that the chat still waits if this process is killed.
        code = subprocess.call(command.argv, cwd=launch.agent.workspace, env=env, pass_fds=[lock])
    except (LaunchError, OSError) as error:
        raise click.ClickException(str(error)) from None
    fcntl.flock(lock, fcntl.LOCK_UN)  # The agent's leftover processes lose it too.
    raise SystemExit(code if code >= 0 else 128 - code)
