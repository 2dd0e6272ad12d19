"""`gateway install` and `gateway uninstall`."""

from __future__ import annotations

import contextlib
import os
import shlex
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gateway.cli.join import read_ticket, stop_joined, ticket_file
from gateway.cli.operator import Operator
from gateway.cli.output import json_option, print_finding, print_json, say

if TYPE_CHECKING:
    from gateway.cli.deploy.managers import Manager, Service
    from gateway.cli.deploy.programs import Program

_manager_option = click.option(
    "--manager", type=click.Choice(["systemd", "launchd"]), help="Otherwise this system's own."
)
_dir_option = click.option(
    "--dir",
    "folder",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    help="Keep the service's files here, and leave the service manager alone.",
)
_dry_run_option = click.option("--dry-run", is_flag=True, help="Only say what would happen.")


@click.command()
@_manager_option
@_dir_option
@click.option("--env", "extra", metavar="NAME", multiple=True, help="Record this variable too.")
@click.option("--force", is_flag=True, help="Replace a service that runs something else.")
@click.option("--join", "ticket", type=ticket_file, help="Run `gateway join` with this ticket.")
@click.option("--url", help="With --join: the broker's address from here.")
@_dry_run_option
@json_option
@click.pass_obj
def install(
    operator: Operator,
    manager: str | None,
    folder: Path | None,
    extra: tuple[str, ...],
    force: bool,
    ticket: Path | None,
    url: str | None,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Run the gateway as a service of this user, with this shell's PATH and keys."""
    from dataclasses import asdict

    from gateway.cli.deploy import env_files, programs
    from gateway.cli.deploy.managers import manager_for, run_command

    if url and not ticket:
        raise click.UsageError("--url goes only with --join.")
    with _as_click_errors():
        program: programs.Program = (
            programs.Join(operator, read_ticket(ticket, url))
            if ticket
            else programs.Gateway(operator)
        )
        system = manager_for(manager, folder, join=bool(ticket))
        if unset := [name for name in extra if name not in os.environ]:
            raise click.BadParameter(f"{unset[0]} is not set in this shell.", param_hint="--env")
        if not force:
            _require_ours(system, program.config, "--force replaces it.")
        files = system.render(_service(program))
        recorded = {file: new for file, new in program.to_record(extra).items() if new}
        before, after = ([], []) if folder else (system.before_writing(), system.starting())
        findings = []
        if not dry_run:
            for argv in before:
                run_command(argv)
            for private in (program.state_dir, program.state_dir / "logs"):
                private.mkdir(0o700, parents=True, exist_ok=True)
            program.prepare()
            for file, new in recorded.items():
                env_files.store(file, new)
            system.folder.mkdir(parents=True, exist_ok=True)
            for file, text in files.items():
                file.write_text(text)
        if not (dry_run or folder):
            program.end()  # One that was started by hand leaves its agents to the service.
            for argv in after:
                run_command(argv)
            program.wait()
            findings = system.findings()
    names = {str(file): list(new) for file, new in recorded.items()}
    if as_json:
        report = {"files": list(files), "variables": names, "commands": before + after}
        return print_json(report | {"findings": list(map(asdict, findings)), "dry_run": dry_run})
    for path, listed in names.items():
        say(f"{'Would record' if dry_run else 'Recorded'} in {path}: {', '.join(listed)}")
    for file, text in files.items():
        say(f"Would write {file}:\n\n{text}" if dry_run else f"Wrote {file}")
    _print_commands(before + after, dry_run)
    for finding in findings:
        print_finding(finding)
    return None if dry_run or folder else say(program.running, "green")


@click.command()
@_manager_option
@_dir_option
@click.option("--join", is_flag=True, help="That of `gateway join`, if there is a gateway's too.")
@_dry_run_option
@json_option
@click.pass_obj
def uninstall(
    operator: Operator,
    manager: str | None,
    folder: Path | None,
    join: bool,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Stop everything and remove the service. The config, secrets and data stay."""
    from gateway.cli.deploy.managers import manager_for, run_command
    from gateway.cli.running import not_stopped_json, print_not_stopped, stop_all
    from gateway.config import places
    from gateway.links.joining import service_file

    with _as_click_errors():
        system, for_join = manager_for(manager, folder), manager_for(manager, folder, join=True)
        root = None
        if join or (operator.source.is_absent and not system.main_file.exists()):
            system, service = for_join, for_join.installed()
            root = Path(service.config) if service else None
        else:
            _require_ours(system, operator.source.path, "Nothing was removed.")
        files = [file for name in system.files if (file := system.folder / name).exists()]
        live = files and not folder
        before, after = (system.disabling(), system.after_removing()) if live else ([], [])
        missed: dict[str, str] = {}
        if not dry_run:
            if root and live:
                stop_joined([root])
            elif live and system is not for_join:
                _, missed = stop_all(operator)
            for argv in before:
                run_command(argv)
            for file in files:
                file.unlink()
            for argv in after:
                run_command(argv)
    if as_json:
        report = {"files": files, "commands": before + after, "dry_run": dry_run}
        return print_json(report | not_stopped_json(missed))
    print_not_stopped(missed)
    _print_commands(before + after, dry_run)
    for file in files:
        say(f"{'Would remove' if dry_run else 'Removed'} {file}")
    if root:
        say(f"The ticket and {service_file(root).name} stay in {root}.")
    elif (kept := places.service_file(operator.source.path)).exists():
        say(f"{kept} stays, and applies to every command until you delete it.")
    return None if files else say(f"No service is installed in {system.folder}.")


@contextlib.contextmanager
def _as_click_errors() -> Iterator[None]:
    from gateway.cli.deploy.managers import DeployError
    from gateway.config.problems import ConfigError

    try:
        yield
    except (ConfigError, DeployError) as error:
        raise click.ClickException(str(error)) from None


def _service(program: Program) -> Service:
    from gateway.cli.deploy.managers import Service

    folders = (folder for folder in os.get_exec_path() if folder.startswith("/"))
    path = os.pathsep.join(dict.fromkeys(folders))
    return Service(sys.executable, str(program.config), path, f"{program.state_dir}/logs/start.log")


def _require_ours(system: Manager, config: Path, advice: str) -> None:
    from gateway.cli.deploy.managers import DeployError

    try:
        service = system.installed()
    except DeployError as error:
        raise DeployError(f"{error} {advice}") from None
    if service and Path(service.config).resolve() != config.resolve():
        raise DeployError(f"{system.main_file} serves the config {service.config}. {advice}")


def _print_commands(commands: Sequence[Sequence[str]], dry_run: bool) -> None:
    for argv in commands:
        say(f"{'Would run' if dry_run else 'Ran'} {shlex.join(argv)}")
