"""`gateway pair`."""

import click

from gateway.base.wording import ago
from gateway.cli.operator import Operator
from gateway.cli.output import json_option, print_json, say, table


@click.command()
@click.argument("code", required=False)
@click.option("--revoke", metavar="USER", help="Shut out a person who was paired.")
@click.option("--channel", help="With --revoke: only on this channel.")
@json_option
@click.pass_obj
def pair(
    operator: Operator, code: str | None, revoke: str | None, channel: str | None, as_json: bool
) -> None:
    """Let in the person who was given CODE. With no code, list who is paired or waiting."""
    if code and revoke:
        raise click.UsageError("Give a code or --revoke, not both.")
    if channel and not revoke:
        raise click.UsageError("--channel goes with --revoke.")
    if revoke:
        result = operator.call("pair.revoke", {"user": revoke, "channel": channel})
    else:
        result = (
            operator.call("pair.admit", {"code": code}) if code else operator.call("pair.list", {})
        )
    if as_json:
        print_json(result)
    elif revoke:
        say(f"{revoke} is no longer paired.")
    elif code:
        role = ", as its admin" if result["admin"] else ""
        say(f"{result['name']} ({result['user']}) may now use {result['channel']}{role}.")
    else:
        rows = (
            (p["channel"], p["user"], p["name"], p["code"] or "paired", ago(p["at"]))
            for p in result
        )
        table(("channel", "user", "name", "code", "when"), rows, "Nobody is paired or waiting.")
