"""`gateway init`."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from gateway.cli.operator import Operator
from gateway.cli.output import json_option, print_finding, print_json, say
from gateway.contract.checks import Finding

_TABLES = ("agent", "channel", "webhooks")


def toml_value(text: str) -> Any:
    """true, 5 and ["a"] mean what they do in the config file. Anything else is text."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def _keys(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, Any]:
    tables: dict[str, Any] = {table: {} for table in _TABLES}
    for assignment in given:
        target, equals, value = assignment.partition("=")
        table, _dot, key = target.strip().partition(".")
        if not (equals and key.isidentifier() and table in _TABLES):
            raise click.BadParameter(
                "expected agent.KEY=VALUE, or the same for channel or webhooks."
            )
        tables[table][key] = toml_value(value)
    return tables


@click.command()
@click.option("--channel", metavar="TYPE", help="The chat platform.")
@click.option("--backend", metavar="NAME", help="The kind of agent. Otherwise one that is found.")
@click.option(
    "--workspace",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="The folder that the agent works in. Otherwise this one.",
)
@click.option("--user", "users", metavar="ID", multiple=True, help="Allow them, without pairing.")
@click.option(
    "--set",
    "keys",
    metavar="TABLE.KEY=VALUE",
    multiple=True,
    callback=_keys,
    help="A further key of the agent, the channel or webhooks, such as agent.permissions=plan.",
)
@click.option("-y", "--yes", is_flag=True, help="Ask nothing. The token comes from its variable.")
@click.option("--force", is_flag=True, help="Replace an existing config without asking.")
@json_option
@click.pass_obj
def init(
    operator: Operator,
    channel: str | None,
    backend: str | None,
    workspace: Path | None,
    users: tuple[str, ...],
    keys: dict[str, Any],
    yes: bool,
    force: bool,
    as_json: bool,
) -> None:
    """Set up a bot and an agent, pair the first user, and write the config."""
    from gateway.cli.wizard import Wizard

    wizard = Wizard(operator.source.path, operator.plugins, ask=not yes, force=force)
    wizard.ask_to_replace()
    wizard.choose_channel(channel, keys["channel"], keys["webhooks"])
    wizard.choose_agent(backend, workspace, keys["agent"])
    allowed = wizard.choose_users(users)
    written = wizard.write()
    if as_json:
        _report_agent(wizard.agent_errors)
        return print_json({"files": written, "allow_users": allowed})
    for file in written:
        say(f"Wrote {file}")
    if not allowed:
        say("Nobody is allowed yet. Once it runs, write to the bot, and it says how to pair.")
    _report_agent(wizard.agent_errors)
    start = "Then start" if wizard.agent_errors else "Start"
    return say(f"{start} it with `gateway run`, or as a service with `gateway install`.", "green")


def _report_agent(errors: Sequence[Finding]) -> None:
    if errors:
        say("The agent is not ready yet:", "yellow", err=True)
    for error in errors:
        print_finding(error, err=True)
