"""The subcommands of `gateway memory` for consolidation."""

import sys
import time
from datetime import datetime
from typing import TYPE_CHECKING

import click

from gateway.api import Operator, format_count
from gateway_memory.printing import json_option, print_result

if TYPE_CHECKING:
    from gateway_memory.consolidation.operations import RunJson

_POLL_INTERVAL = 0.25
_NEXT_STEPS = {"proposed": "apply", "done": "undo"}


@click.command()
@click.option("--agent", help="Whose notes. Not needed with one agent.")
@click.option("--dry-run", is_flag=True, help="Only show the changes. It costs as many tokens.")
@json_option
@click.pass_obj
def consolidate(operator: Operator, /, as_json: bool, **params: object) -> None:
    """Have an agent merge, correct and add a few of its notes now."""
    run = operator.call("memory.consolidate", params)
    if not as_json:
        click.echo(f"Waiting for the agent. Ctrl-C leaves it running, as {run['id']}.", err=True)
    while run["state"] in ("running", "applying"):  # The gateway gives it a deadline.
        time.sleep(_POLL_INTERVAL)
        [run] = operator.call("memory.changes", {"id": run["id"]})
    print_result(run, as_json, _details(run))
    sys.exit(run["state"] == "failed" or bool(run["left_alone"]))


@click.command()
@click.argument("id", required=False)
@click.option("--agent", help="Only this agent's.")
@click.option("--limit", type=click.IntRange(1, 1000), default=20, show_default=True)
@json_option
@click.pass_obj
def changes(operator: Operator, /, as_json: bool, **params: object) -> None:
    """List the latest consolidations, or show the changes of one."""
    found = operator.call("memory.changes", params)
    text = "\n".join(map(_details if params["id"] else _line, found))
    print_result(found, as_json, text or "There has been no consolidation.")


@click.command()
@click.argument("id")
@json_option
@click.pass_obj
def apply(operator: Operator, as_json: bool, id: str) -> None:
    """Make the changes that a consolidation has proposed."""
    _report(operator.call("memory.apply", {"id": id}), as_json)


@click.command()
@click.argument("id")
@json_option
@click.pass_obj
def undo(operator: Operator, as_json: bool, id: str) -> None:
    """Undo a consolidation. A note that has been edited since is left alone."""
    _report(operator.call("memory.undo", {"id": id}), as_json)


def _report(run: "RunJson", as_json: bool) -> None:
    print_result(run, as_json, run["summary"])
    sys.exit(bool(run["left_alone"]))


def _line(run: "RunJson") -> str:
    began = datetime.fromtimestamp(run["started_at"])
    return f"{run['id']}  {began:%Y-%m-%d %H:%M}  {run['summary'].splitlines()[0]}"


def _details(run: "RunJson") -> str:
    parts = [run["summary"], run["answer"]]
    parts += [f"{change['note']}, {change['kind']}\n{change['diff']}" for change in run["changes"]]
    if left_out := run["chats_left_out"]:
        parts.append(f"It did not read {format_count(left_out, 'chat')}, for privacy.")
    if run["changes"] and (step := _NEXT_STEPS.get(run["state"])):
        parts.append(f"To {step} this: gateway memory {step} {run['id']}")
    return "\n\n".join(filter(None, parts))
