"""`gateway send`."""

import contextlib
import os
import sys
import time
from typing import TYPE_CHECKING

import click

from gateway.base.wording import size
from gateway.cli.operator import Interrupted, NotRunning, Operator
from gateway.cli.output import json_option, print_json, say

if TYPE_CHECKING:
    from gateway.builtin.operations.sending import OutcomeJson, SentJson

_MAX_TEXT = 512 * 1024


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
    data = sys.stdin.buffer.read(_MAX_TEXT + 1) if text == "-" else os.fsencode(text)
    if len(data) > _MAX_TEXT:
        raise click.ClickException(f"The text is larger than {size(_MAX_TEXT)}.")
    text = data.decode(errors="replace")
    sent: SentJson = operator.call("send", {"to": to, "text": text, "notice": notice, "key": key})
    result = _await_outcome(operator, sent["key"], timeout) if wait else None
    if as_json:
        print_json({**sent, **(result or {})})
    else:
        say(result["text"] if result else f"Queued for {sent['channel']}:{sent['chat']}.")
    if result and result["outcome"] != "done":
        sys.exit(1)


def _await_outcome(operator: Operator, key: str, timeout: float) -> "OutcomeJson":
    deadline = time.monotonic() + timeout
    while (left := deadline - time.monotonic()) > 0:
        with contextlib.suppress(NotRunning, Interrupted):  # The answer outlives a restart.
            params = {"key": key, "wait": min(left, 600)}
            result: OutcomeJson = operator.call("outcome", params, timeout=630)
            if result["outcome"]:
                return result
        time.sleep(0.2)
    raise click.ClickException(f"No answer within {timeout:g} s. It will still reach the chat.")
