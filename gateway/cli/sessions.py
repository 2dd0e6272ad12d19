"""`gateway sessions`."""

import time
from typing import TYPE_CHECKING, cast

import click

from gateway.base.printable import printable
from gateway.base.wording import ago
from gateway.cli.operator import Operator
from gateway.cli.output import json_option, print_json, say, table
from gateway.cli.status import print_sessions

if TYPE_CHECKING:
    from gateway.builtin.operations.session_json import SessionJson


@click.group(invoke_without_command=True)
@click.option("--archived", is_flag=True, help="List the archived ones instead.")
@json_option
@click.pass_context
def sessions(context: click.Context, archived: bool, as_json: bool) -> None:
    """List sessions, or work with one."""
    if not context.invoked_subcommand:
        listed = _listed(context.obj, archived=archived)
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
@click.argument("session", required=False)
@click.pass_obj
def open_(operator: Operator, session: str | None) -> None:
    """Continue a session in the agent's own terminal UI.

    SESSION is an id or its beginning, and by default the session that was used last. Its chat
    waits until you leave, or takes it over.
    """
    from gateway.cli.terminal import open_session

    chosen = _latest(operator) if session is None else _named(operator, session)
    if chosen.get("machine") is not None:
        raise click.ClickException(
            f"The conversation of {chosen['id']} is on another machine "
            f"({chosen['machine'] or 'yet to be chosen'}). "
            "Only one on this machine can be opened in a terminal."
        )
    say(f"Opening {chosen['id']}: {chosen['title'] or 'Untitled'}", err=True)
    raise SystemExit(open_session(operator, chosen["id"]))


def _listed(operator: Operator, *, archived: bool) -> list["SessionJson"]:
    return list(operator.call("sessions.list", {"archived": archived, "limit": 1000}))


def _latest(operator: Operator) -> "SessionJson":
    if used := [session for session in _listed(operator, archived=False) if session["title"]]:
        return max(used, key=lambda session: session["used_at"])
    raise click.ClickException("No session has a conversation yet.")


def _named(operator: Operator, beginning: str) -> "SessionJson":
    from gateway.store.sessions import is_id

    if is_id(beginning):  # It may be too old to be listed.
        return cast("SessionJson", operator.call("sessions.get", {"session": beginning}))
    listed = _listed(operator, archived=False) + _listed(operator, archived=True)
    found = [s for s in listed if beginning and s["title"] and s["id"].startswith(beginning)]
    if not found:
        raise click.ClickException(
            f"No session begins with {beginning[:40]!r}. `gateway sessions` lists them."
        )
    if len(found) > 1:
        lines = "".join(f"\n  {s['id']}  {printable(s['title'])}" for s in found[:10])
        raise click.ClickException(f"{len(found)} sessions begin with {beginning!r}:{lines}")
    return found[0]
