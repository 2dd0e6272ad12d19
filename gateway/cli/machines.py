"""`gateway machines`."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from gateway.base.wording import ago, unknown_name
from gateway.cli.operator import NotRunning, Operator
from gateway.cli.output import json_option, print_json, say, table

if TYPE_CHECKING:
    from gateway.config.machines import FleetSettings

T = TypeVar("T")


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def machines(context: click.Context, as_json: bool) -> None:
    """List the other machines on which agents work. With no gateway running, it tries each."""
    if context.invoked_subcommand:
        return None
    try:
        listed = context.obj.call("machines.list", {})
    except NotRunning:
        import asyncio

        from gateway.machines.listing import try_each

        listed = [{**m, "host_outdated": None} for m in asyncio.run(try_each(context.obj.config))]
    if as_json:
        return print_json(listed)
    headings = ("machine", "link", "status", "since", "live", "labels", "version", "platform", "")
    return table(headings, map(_row, listed), "The config names no other machine.")


def _row(machine: dict[str, Any]) -> list[object]:
    live = "-" if machine["live"] is None else machine["live"]
    notes = [machine["problem"], machine["host_outdated"] and "its host is outdated"]
    return [
        *(machine[key] for key in ("name", "link", "status")),
        machine["since"] and ago(machine["since"]),
        f"{live}/{machine['max_live']}",
        ", ".join(machine["labels"]),
        *(machine[key] for key in ("version", "platform")),
        "; ".join(filter(None, notes)),
    ]


@machines.command()
@click.argument("name")
@json_option
@click.pass_obj
def forget(operator: Operator, name: str, as_json: bool) -> None:
    """Give a machine up: end its agents if it is in reach, and revoke its key.

    Work that waits for it fails, and its chats are offered /new. `machines add` undoes this.
    """
    import asyncio

    from gateway.links.keys import Keys
    from gateway.machines import records
    from gateway.machines.stopping import stop_each

    config, keys = operator.config_in_use, Keys(operator.state_dir)
    reached = {info.name for info in _in_store(operator, records.known)}
    if name not in (known := {*config.machines, *reached, *keys.all()}):
        raise click.ClickException(f"{name[:60]}: {unknown_name('machine', name, sorted(known))}")
    in_use = name in _in_store(operator, records.in_use) | _in_store(operator, records.owed_a_stop)
    if in_use:
        _in_store(operator, records.owe_stops, [name])
    try:
        _set_forgotten(operator, name, True)  # First, or the gateway's link would start a new host.
        problem = asyncio.run(stop_each(config, [name] if in_use else [])).get(name)
    finally:
        revoked = keys.revoke(name)
    if as_json:
        return print_json({"name": name, "revoked": revoked, "not_stopped": problem})
    say(f"Forgot {name}.")
    if problem:
        say(f"Its agents could not be ended: {problem}.", "yellow")
        say("They end by themselves after its `wait`, or with `gateway stop` there.", "yellow")
    if revoked:
        say("Its key is revoked. Give the broker what `gateway machines broker-config` prints now.")
    if name in config.machines:
        say(f"Remove [machines.{name}] from {config.path}, and any agent that runs only there.")
    return None


@machines.command()
@click.argument("name")
@click.option(
    "--ticket",
    "file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Where to write what the machine needs to join. One that is reached by ssh needs none.",
)
@json_option
@click.pass_obj
def add(operator: Operator, name: str, file: Path | None, as_json: bool) -> None:
    """Make a machine's key for the broker. Any earlier key of that name stops working.

    It also takes back a machine that was forgotten.
    """
    from gateway.config.names import NAME
    from gateway.links import keys
    from gateway.links.links import private_ca
    from gateway.links.ticket import Ticket

    config = operator.config
    if not NAME.fullmatch(name):
        raise click.BadParameter("use up to 48 letters, digits, - and _.", param_hint="NAME")
    if name in config.machines and config.machines[name].ssh:
        if file:
            raise click.ClickException(f"{name} is reached by ssh, so it needs no ticket.")
        _take_back(operator, name)
        if as_json:
            return print_json({"name": name, "ticket": None, "replaced": False})
        return say(f"{name} is in use, through ssh.")
    if not file:
        raise click.UsageError("Missing option '--ticket'.")
    url, ca = _fleet(operator).url, private_ca(config)
    ticket = Ticket(machine=name, url=url, seed=keys.new_seed(), ca=ca)
    _require_place_for_ticket(file)
    ticket.write(file)
    replaced = keys.Keys(operator.state_dir).add(name, ticket.subjects.key)
    _take_back(operator, name)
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


def _in_store(operator: Operator, work: Callable[..., T], *arguments: object) -> T:
    import asyncio

    from gateway.contract.extension import StoreError
    from gateway.machines.visits import ensure_store, in_store

    try:
        asyncio.run(ensure_store(operator.state_dir))
        return asyncio.run(in_store(operator.state_dir, work, *arguments))
    except StoreError as error:
        raise click.ClickException(str(error)) from None


def _take_back(operator: Operator, name: str) -> None:
    from gateway.machines import records
    from gateway.machines.visits import has_store

    if has_store(operator.state_dir) and name in _in_store(operator, records.forgotten):
        _set_forgotten(operator, name, False)


def _set_forgotten(operator: Operator, name: str, is_forgotten: bool) -> None:
    from gateway.machines import records

    _in_store(operator, records.set_forgotten, name, is_forgotten)
    with suppress(NotRunning):
        operator.call("machines.apply", {})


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
