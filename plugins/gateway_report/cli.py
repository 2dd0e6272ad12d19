"""`gateway report`."""

import json
import os
from datetime import date
from pathlib import Path

import click

from gateway.api import Operator, UserError, Workspace


@click.command()
@click.argument("period", required=False)
@click.option("--since", metavar="YYYY-MM-DD", help="The first day of a range.")
@click.option("--until", metavar="YYYY-MM-DD", help="Its last day, included. Otherwise today.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.pass_obj
def report(
    operator: Operator, period: str | None, since: str | None, until: str | None, as_json: bool
) -> None:
    """Summarise what the coding agents on this machine did.

    PERIOD is today (the default), yesterday or week. No gateway needs to be running.
    """
    import asyncio

    from gateway_report import periods
    from gateway_report.render import PLAIN, render
    from gateway_report.worker import make_report

    try:
        days = periods.choose(period, since, until, date.today())
    except UserError as error:
        raise click.UsageError(str(error)) from None
    operator.settings("report")  # Refuses if the plugin is switched off.
    here = Workspace(Path("/"), os.environ)
    try:
        found = asyncio.run(make_report(here, operator.agents, days))
    except UserError as error:
        raise click.ClickException(str(error)) from None
    click.echo(json.dumps(found.to_json(), indent=2) if as_json else render(found, PLAIN))
