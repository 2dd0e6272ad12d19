"""`gateway confine`."""

import json
import sys
from dataclasses import asdict

import click

from gateway.api import Operator, printable
from gateway_confine.set_up import set_up


@click.group()
def confine() -> None:
    """The sandboxes of confined agents."""


@confine.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.pass_obj
def setup(operator: Operator, as_json: bool) -> None:
    """Install the sandbox runtime with npm, and name any system package that is missing.

    It can be run again at any time. Exits with 1 while anything is missing.
    """
    click.echo("Setting up the sandbox runtime…", err=True)
    findings = set_up(operator.state_dir)
    ready = all(finding.level != "error" for finding in findings)
    if as_json:
        click.echo(json.dumps({"ok": ready, "findings": list(map(asdict, findings))}, indent=2))
        sys.exit(0 if ready else 1)
    for finding in findings:
        click.echo(printable(f"{finding.text}\n{finding.fix}".strip()))
    if not ready:
        sys.exit(1)
    if not any(agent.confine for agent in operator.agents.values()):
        click.echo("No agent is confined yet. Put `confine = true` in its table of the config.")
    click.echo("`gateway doctor` starts a sandbox for each confined agent, and checks it there.")
