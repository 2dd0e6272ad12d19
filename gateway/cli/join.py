"""`gateway join`, which is all that another machine runs."""

from __future__ import annotations

import asyncio
import logging
import signal
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gateway.host import tree
from gateway.host.descriptors import raise_descriptor_limit

if TYPE_CHECKING:
    from gateway.links.ticket import Ticket

ticket_file = click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path)


@click.command()
@click.argument("file", type=ticket_file, required=False)
@click.option("--url", help="The broker's address from here, if it is not the ticket's.")
@click.option(
    "--state-dir",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    help="Otherwise ~/.local/state/gateway-machine.",
)
@click.option("--stdio", is_flag=True, help="Serve one link on standard input and output, for ssh.")
def join(file: Path | None, url: str | None, state_dir: Path | None, stdio: bool) -> None:
    """Let a gateway elsewhere run agents here. Ctrl-C stops them; SIGTERM leaves them working.

    FILE is the ticket that `gateway machines add` wrote.
    """
    from gateway.cli.deploy import env_files
    from gateway.config.problems import ConfigError
    from gateway.links import joining
    from gateway.links.bridge import default_root

    if stdio == bool(file) or (stdio and url):
        raise click.UsageError("Name a ticket, which `gateway machines add` writes.")
    tree.leave_tree()
    raise_descriptor_limit()
    root = state_dir or default_root().resolve()
    try:
        env_files.adopt(joining.service_ticket(root))
    except ConfigError as error:
        raise click.ClickException(str(error)) from None
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    if not file:
        return asyncio.run(joining.serve_stdio(root))
    ticket = read_ticket(file, url)
    for name in ("gateway.links.joining", "gateway.links.member"):
        logging.getLogger(name).setLevel(logging.INFO)
    return asyncio.run(joining.serve_ticket(root, ticket, file, joining.claim(root, ticket)))


def stop_joined(roots: list[Path] | None) -> bool:
    """End each `gateway join` and host of these folders, or of all. Return whether any ran."""
    from gateway.cli.running import end_process
    from gateway.links import joining
    from gateway.links.upkeep import stop_hosts

    tree.leave_tree()
    ran = False
    for root in roots or joining.roots():
        ran |= joining.has_host(root)
        for pid in joining.running_joins(root):
            end_process(pid, signal.SIGINT)
            ran = True
        asyncio.run(stop_hosts(root))
    return ran


def read_ticket(file: Path, url: str | None = None) -> Ticket:
    from gateway.config.machines import broker_url
    from gateway.links.ticket import Ticket

    try:
        ticket = Ticket.read(file)
    except ValueError as error:
        raise click.ClickException(str(error)) from None
    try:
        return replace(ticket, url=broker_url(ticket.url if url is None else url))
    except ValueError as error:
        raise click.BadParameter(
            str(error), param_hint="FILE" if url is None else "--url"
        ) from None
