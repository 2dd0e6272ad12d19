"""`gateway machines`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from gateway.cli.operator import Operator
from gateway.cli.output import json_option, print_json, say

if TYPE_CHECKING:
    from gateway.config.machines import FleetSettings


@click.group()
def machines() -> None:
    """The other machines on which agents work."""


@machines.command()
@click.argument("name")
@click.option(
    "--ticket",
    "file",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="Where to write what the machine needs to join.",
)
@json_option
@click.pass_obj
def add(operator: Operator, name: str, file: Path, as_json: bool) -> None:
    """Make a machine's key for the broker. Any earlier key of that name stops working."""
    from gateway.links import keys
    from gateway.links.links import private_ca
    from gateway.links.subjects import NAME
    from gateway.links.ticket import Ticket

    config = operator.config
    if not NAME.fullmatch(name):
        raise click.BadParameter("use up to 48 letters, digits, - and _.", param_hint="NAME")
    if name in config.machines and config.machines[name].ssh:
        raise click.ClickException(f"{name} is reached by ssh, so it needs no ticket.")
    url, ca = _fleet(operator).url, private_ca(config)
    ticket = Ticket(machine=name, url=url, seed=keys.new_seed(), ca=ca)
    _require_place_for_ticket(file)
    ticket.write(file)
    replaced = keys.Keys(operator.state_dir).add(name, ticket.subjects.key)
    if as_json:
        return print_json({"name": name, "ticket": file.absolute(), "replaced": replaced})
    say(f"Wrote {file}. It is a secret, and for one computer only.")
    if replaced:
        say(f"The earlier ticket of {name} no longer works.", "yellow")
    if name not in config.machines:
        say(f"Add [machines.{name}] to {config.path}.", "yellow")
    say("Give the broker what `gateway machines broker-config` prints now, and reload it.")
    return say(f"Then move the ticket to {name}, and run there: gateway join {file.name}")


@machines.command("broker-config")
@click.option("--tls-cert", default="/etc/nats/cert.pem", show_default=True, metavar="PATH")
@click.option("--tls-key", default="/etc/nats/key.pem", show_default=True, metavar="PATH")
@click.pass_obj
def broker_config(operator: Operator, tls_cert: str, tls_key: str) -> None:
    """Print a config for nats-server, with every machine's key.

    For tls://, the options say where the broker finds its certificate and that one's key.
    """
    from gateway.links.broker_config import broker_config
    from gateway.links.keys import Keys, public_key

    url, keys = _fleet(operator).url, Keys(operator.state_dir)
    text = broker_config(url, public_key(keys.gateway_seed()), keys.all(), tls_cert, tls_key)
    click.echo(text, nl=False)


def _fleet(operator: Operator) -> FleetSettings:
    if not operator.config.fleet:
        raise click.ClickException(
            f"{operator.config.path} names no broker. Add a table [fleet] with its `url`."
        )
    return operator.config.fleet


def _require_place_for_ticket(file: Path) -> None:
    from gateway.links.ticket import Ticket

    if not file.parent.is_dir():
        raise click.ClickException(f"There is no folder {file.parent}.")
    try:
        if file.exists() and not (
            file.is_file() and (not file.stat().st_size or Ticket.read(file))
        ):
            raise ValueError
    except ValueError:
        raise click.ClickException(f"{file} already exists, and is no ticket.") from None
