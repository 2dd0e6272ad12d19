"""How the subcommands of `gateway memory` print."""

import json

import click

from gateway.api import printable

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def print_result(data: object, as_json: bool, text: str) -> None:
    click.echo(json.dumps(data, indent=2) if as_json else printable(text))
