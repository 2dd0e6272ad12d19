"""`gateway config`."""

import sys

import click

from gateway.cli.operator import Operator
from gateway.cli.output import json_option, print_json, say


@click.group()
def config() -> None:
    """The config file."""


@config.command()
@json_option
@click.pass_obj
def check(operator: Operator, as_json: bool) -> None:
    """Say whether the file is good, and if not, where it is wrong."""
    from gateway.config.loading import load
    from gateway.config.problems import ConfigError

    path, problems = operator.source.path, []
    try:
        load(operator.source, operator.plugins)
    except ConfigError as error:
        problems = str(error).splitlines()
    if as_json:
        print_json(
            {"path": path, "exists": path.exists(), "ok": not problems, "problems": problems}
        )
    elif problems:
        say("\n".join(problems), "red")
    else:
        say(f"{path} is good." if path.exists() else f"There is no {path}; the defaults apply.")
    sys.exit(1 if problems else 0)
