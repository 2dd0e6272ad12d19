"""Asking the running gateway to reload, to restart, or to replace its host."""

import contextlib
import time
from typing import TYPE_CHECKING

import click

from gateway.cli.operator import Interrupted, NotRunning, Operator
from gateway.cli.output import json_option, print_json, say

if TYPE_CHECKING:
    from gateway.app.reloading import ReloadReport
    from gateway.builtin.operations.status_json import StatusJson

_RESTART_TIMEOUT = 60.0


@click.command()
@json_option
@click.pass_obj
def restart(operator: Operator, as_json: bool) -> None:
    """Restart the gateway in place. Agents keep working."""
    status = wait_for_gateway(operator, after=operator.call("restart", {})["started_at"])
    if as_json:
        print_json({"pid": status["pid"], "version": status["version"]})
    else:
        say(f"Restarted as pid {status['pid']}.")


def wait_for_gateway(operator: Operator, *, after: float | None = None) -> "StatusJson":
    """The status of a gateway other than the one that started at `after`."""
    seen = started = time.monotonic()
    while time.monotonic() < started + _RESTART_TIMEOUT:
        if operator.gateway_pid is not None:
            seen = time.monotonic()
        elif after and time.monotonic() > seen + 3:  # A restart never lets go of the lock.
            break
        with contextlib.suppress(NotRunning, Interrupted):
            status: StatusJson = operator.call("status", {})
            if status["started_at"] != after:
                return status
        time.sleep(0.05)
    raise click.ClickException("The gateway has not come up. `gateway doctor` may say why.")


@click.command()
@click.option("--dry-run", is_flag=True, help="Only say what would happen.")
@click.option(
    "--file",
    "draft",
    type=click.Path(exists=True, dir_okay=False, resolve_path=True),
    help="With --dry-run: a draft to try in place of the config file.",
)
@json_option
@click.pass_obj
def reload(operator: Operator, dry_run: bool, draft: str | None, as_json: bool) -> None:
    """Apply the config file. Busy agents restart only when their work is done."""
    if draft and not dry_run:
        raise click.UsageError("--file goes only with --dry-run.")
    if draft:
        report: ReloadReport = operator.call("reload.preview", {"file": draft})
    else:
        report = operator.call("reload", {"dry_run": dry_run}, timeout=90)
    if as_json:
        return print_json(report)
    would = "Would apply" if dry_run else "Applied"
    say(
        f"{would}: {', '.join(report['changes'])}."
        if report["changes"]
        else "Nothing new to apply."
    )
    for session in report["restarted"]:
        say(f"  now:   {session['id']} ({session['channel']}:{session['chat']}) restarts")
    for session in report["deferred"]:
        why = f"{session['state']}: {session['waits_for']}".rstrip(": ")
        say(f"  later: {session['id']} ({session['channel']}:{session['chat']}) is {why}")
    counts = ", ".join(
        f"{len(report[kind])} {kind}" for kind in ("restarted", "deferred", "skipped")
    )
    return say(f"Agents: {counts}.")


@click.group()
def host() -> None:
    """The process that owns the agents."""


@host.command()
@json_option
@click.pass_obj
def replace(operator: Operator, as_json: bool) -> None:
    """Replace the host now. This interrupts busy agents and ends attached services."""
    result = operator.call("host.replace", {}, timeout=90)
    if as_json:
        print_json(result)
    else:
        say(f"The host is now pid {result['host_pid']}.")
