"""`gateway backup` and `gateway restore`."""

import asyncio
import os
import time
from pathlib import Path

import click

from gateway.base import locks
from gateway.base.wording import format_count, size
from gateway.cli.operator import Operator, running_gateway
from gateway.cli.output import json_option, print_json, say


@click.command()
@click.argument("target", type=click.Path(path_type=Path), default=".")
@json_option
@click.pass_obj
def backup(operator: Operator, target: Path, as_json: bool) -> None:
    """Archive the data and the config, less its secrets. The gateway may keep running.

    TARGET is a new file, or a folder for one.
    """
    from gateway.cli import archive
    from gateway.cli.config_redaction import without_secrets
    from gateway.links import keys
    from gateway.sandboxes.paths import Resolver

    if target.is_dir():
        target /= time.strftime("gateway-backup-%Y%m%d-%H%M%S.tar.gz")
    folder, agents = target.parent.resolve(), operator.config.agents_here.values()
    if any(agent.confine for agent in agents) and Resolver(operator.config).is_writable(folder):
        raise click.ClickException(f"A confined agent can get at {folder}. Name another folder.")
    config, removed = without_secrets(operator.config, operator.redact)
    files, skipped = archive.write(target, operator.state_dir, config)
    written = target.stat().st_size
    if as_json:
        report = {"path": target.absolute(), "bytes": written, "files": files}
        return print_json(report | {"skipped": skipped, "secrets_removed": removed})
    for name in skipped:
        say(f"Left out {name}, which is no ordinary file.", "yellow")
    if (operator.state_dir / keys.FOLDER).exists():
        say("It holds the key by which the gateway commands its machines.", "yellow")
    if removed:
        say(f"In its copy of the config, variables stand for secrets: {', '.join(removed)}.")
    return say(f"Wrote {target}: {format_count(files, 'file')}, {size(written)}.")


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--force", is_flag=True, help="Move the present data aside.")
@json_option
@click.pass_obj
def restore(operator: Operator, file: Path, force: bool, as_json: bool) -> None:
    """Put a backup's data back, and its config too if there is none."""
    from gateway.cli import archive
    from gateway.cli.deploy.variables import referenced
    from gateway.cli.running import not_stopped_json, print_not_stopped
    from gateway.config import last_good, places, reading
    from gateway.host.paths import write_private
    from gateway.hosts.client import stop_everything
    from gateway.machines.stopping import stop_machines

    path, config = operator.source.path, archive.config_in(file)
    running = click.ClickException("The gateway is running. End it first, with `gateway stop`.")
    if config is not None and not os.path.lexists(path):
        # A gateway that runs without the file would apply it at once.
        if running_gateway(last_good.state_dir(path) or places.default_state_dir()) is not None:
            raise running
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        write_private(path, config)
        click.echo(f"Wrote {path}.", err=True)
    state_dir = operator.state_dir
    if operator.gateway_pid or locks.acquire(locks.gateway_lock(state_dir)) is None:
        raise running
    if archive.entries(state_dir) and not force:
        raise click.ClickException(f"{state_dir} already holds data. --force moves that aside.")
    with archive.unpacked(file, state_dir) as staged:
        asyncio.run(stop_everything(state_dir))  # The old data's agents may still run.
        missed = asyncio.run(stop_machines(operator.config))
        aside = archive.swap(state_dir, staged)
    unset = sorted(referenced(operator.config.source) - reading.variables(path).keys())
    if as_json:
        report = {"state_dir": state_dir, "previous": aside, "unset": unset}
        return print_json(report | not_stopped_json(missed))
    say(f"Restored {state_dir}." + (f" What it held is in {aside}." if aside else ""))
    print_not_stopped(missed)
    if unset:
        say(f"Set these in {places.secrets_file(path)}: {', '.join(unset)}.", "yellow")
    return say("Check it with `gateway doctor`, then start the gateway.")
