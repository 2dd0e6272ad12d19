"""Who may write, writing from a script, and what has not been delivered."""

import contextlib
import os
import sys
import time
from typing import Any

import click

from gateway.base.wording import size
from gateway.cli.operator import Interrupted, NotRunning, Operator
from gateway.cli.output import ago, json_option, print_json, say, table

_LONGEST_TEXT = 512 * 1024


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


@click.command()
@click.argument("text")
@click.option("--to", metavar="CHANNEL:CHAT", help="Or a session's id. Not needed with one chat.")
@click.option("--notice", is_flag=True, help="Post the text in the chat instead of prompting.")
@click.option("--wait", is_flag=True, help="Wait for the answer, and print it.")
@click.option("--timeout", type=click.FloatRange(0), default=3600, help="Seconds for --wait.")
@click.option("--key", help="A second send with the same key does nothing more.")
@json_option
@click.pass_obj
def send(
    operator: Operator,
    text: str,
    to: str | None,
    notice: bool,
    wait: bool,
    timeout: float,
    key: str | None,
    as_json: bool,
) -> None:
    """Prompt a chat's agent, or post a notice. A TEXT of - is read from stdin."""
    if notice and wait:
        raise click.UsageError("A notice gets no answer to wait for.")
    data = sys.stdin.buffer.read(_LONGEST_TEXT + 1) if text == "-" else os.fsencode(text)
    if len(data) > _LONGEST_TEXT:
        raise click.ClickException(f"The text is larger than {size(_LONGEST_TEXT)}.")
    text = data.decode(errors="replace")
    result = operator.call("send", {"to": to, "text": text, "notice": notice, "key": key})
    if wait:
        result |= _await_outcome(operator, result["key"], timeout)
    if as_json:
        print_json(result)
    else:
        say(result["text"] if wait else f"Queued for {result['channel']}:{result['chat']}.")
    if wait and result["outcome"] != "done":
        sys.exit(1)


def _await_outcome(operator: Operator, key: str, timeout: float) -> dict[str, Any]:
    deadline = time.monotonic() + timeout
    while (left := deadline - time.monotonic()) > 0:
        with contextlib.suppress(NotRunning, Interrupted):  # The answer outlives a restart.
            params = {"key": key, "wait": min(left, 600)}
            result: dict[str, Any] = operator.call("outcome", params, timeout=630)
            if result["outcome"]:
                return result
        time.sleep(0.2)
    raise click.ClickException(f"No answer within {timeout:g} s. It will still reach the chat.")


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def outbox(context: click.Context, as_json: bool) -> None:
    """List messages that are waiting to be delivered, or could not be."""
    if context.invoked_subcommand:
        return
    letters = context.obj.call("outbox.list", {})
    if as_json:
        print_json(letters)
        return
    rows = (
        (
            e["id"],
            f"{e['channel']}:{e['chat']}",
            e["state"],
            ago(e["created_at"]),
            e["error"],
            e["text"][:60],
        )
        for e in letters
    )
    table(("id", "chat", "state", "since", "error", "text"), rows, "Everything has been delivered.")


@outbox.command()
@click.argument("letter", type=int, required=False)
@json_option
@click.pass_obj
def retry(operator: Operator, letter: int | None, as_json: bool) -> None:
    """Try one letter again, or all of them."""
    result = operator.call("outbox.retry", {"id": letter})
    if as_json:
        print_json(result)
    else:
        say(f"Trying again: {result['retried']}.")


@outbox.command()
@click.argument("letter", type=int)
@json_option
@click.pass_obj
def drop(operator: Operator, letter: int, as_json: bool) -> None:
    """Give a letter up."""
    result = operator.call("outbox.drop", {"id": letter})
    if as_json:
        print_json(result)
    else:
        say("Dropped.")
