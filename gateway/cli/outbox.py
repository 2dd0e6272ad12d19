"""`gateway outbox`."""

import click

from gateway.base.wording import ago
from gateway.cli.operator import Operator
from gateway.cli.output import json_option, print_json, say, table


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def outbox(context: click.Context, as_json: bool) -> None:
    """List messages that are waiting to be delivered, or could not be."""
    if context.invoked_subcommand:
        return
    messages = context.obj.call("outbox.list", {})
    if as_json:
        print_json(messages)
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
        for e in messages
    )
    table(("id", "chat", "state", "since", "error", "text"), rows, "Everything has been delivered.")


@outbox.command()
@click.argument("message", metavar="[ID]", type=int, required=False)
@json_option
@click.pass_obj
def retry(operator: Operator, message: int | None, as_json: bool) -> None:
    """Try one message again, or all of them."""
    result = operator.call("outbox.retry", {"id": message})
    if as_json:
        print_json(result)
    else:
        say(f"Trying again: {result['retried']}.")


@outbox.command()
@click.argument("message", metavar="ID", type=int)
@json_option
@click.pass_obj
def drop(operator: Operator, message: int, as_json: bool) -> None:
    """Give a message up."""
    result = operator.call("outbox.drop", {"id": message})
    if as_json:
        print_json(result)
    else:
        say("Dropped.")
