"""`gateway services`."""

import json
import shlex
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from gateway.api import (
    Operator,
    ServiceDescribed,
    ServiceSent,
    ServiceStarted,
    ServiceStatus,
    ServiceWaited,
    UserError,
    attach_terminal,
    printable,
)
from gateway_services.log_view import LogView
from gateway_services.params import OWN_MACHINE
from gateway_services.text import screen_text, summary

_TIMEOUT_MARGIN = 45.0


def _absolute(context: click.Context, _option: click.Parameter, path: str | None) -> str | None:
    if _is_elsewhere(context.params):
        if path and not path.startswith("/"):
            raise click.BadParameter("on another machine, give the full path")
        return path
    return str(Path(path).resolve()) if path and Path(path).is_dir() else path


def _is_elsewhere(params: Mapping[str, Any]) -> bool:
    return params.get("machine") not in (None, OWN_MACHINE)


_name = click.argument("name")
_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_workspace = click.option(
    "--workspace", metavar="DIR", callback=_absolute, help="The workspace that it belongs to."
)
_machine = click.option(
    "--machine", metavar="NAME", is_eager=True, help="Where it runs. The gateway's own is `.`."
)
_timeout = click.option("--timeout", default=30.0, show_default=True, help="Seconds to wait.")
_cursor = click.option("--cursor", type=int, help="Only output after this cursor.")


@click.group()
def services() -> None:
    """Long-running commands, shared with the agents."""


@services.command()
@_name
@click.argument("command", nargs=-1, required=True, metavar="-- PROGRAM [ARGS]...")
@click.option("--ready-log", metavar="RE", help="It is ready once its output matches.")
@click.option("--ready-port", type=int, metavar="PORT", help="It is ready once this is open.")
@click.option("--ready-host", metavar="HOST", help="The port's host, if not loopback.")
@click.option("--cwd", default=".", metavar="DIR", help="By default the current directory.")
@click.option("--env", "variables", multiple=True, metavar="NAME=VALUE", help="Set a variable.")
@click.option("--pty/--no-pty", default=True, help="In a terminal, the default, or on pipes.")
@click.option("--restart", type=click.Choice(["no", "on-failure", "always"]), default="no")
@click.option("--persist", is_flag=True, help="Keep it running while no gateway is.")
@click.option("--detached", is_flag=True, help="Have it outlive even `gateway stop`.")
@_timeout
@_workspace
@_machine
@_json
@click.pass_obj
def start(
    operator: Operator,
    /,
    command: tuple[str, ...],
    cwd: str,
    variables: tuple[str, ...],
    as_json: bool,
    **params: Any,
) -> None:
    """Start a service. Fails if it does not become ready."""
    if not all("=" in variable for variable in variables):
        raise click.BadParameter("expected NAME=VALUE", param_hint="--env")
    ready = {key: params.pop(f"ready_{key}") for key in ("log", "port", "host")}
    params |= {
        "program": command[0],
        "args": command[1:],
        "cwd": cwd if _is_elsewhere(params) else str(Path(cwd).resolve()),
        "env": dict(variable.split("=", 1) for variable in variables),
        "ready": ready if any(value is not None for value in ready.values()) else None,
    }
    status = ServiceStarted.from_json(_call(operator, "start", params))
    _report(status, as_json, ok=_came_up(status, bool(params["ready"])))


@services.command("list")
@_workspace
@_machine
@_json
@click.pass_obj
def list_(operator: Operator, /, as_json: bool, **params: Any) -> None:
    """Show the live services, then the ten that ended last."""
    found = _call(operator, "list", params)
    if as_json:
        _print_json(found)
        return
    statuses = list(map(ServiceStatus.from_json, found))
    width = max((len(service.name) for service in statuses), default=0)
    several = len({service.workspace for service in statuses}) > 1
    for service in statuses:
        where = f"  in {service.workspace}" if several else ""
        where += f"  on {service.machine}" if service.machine else ""
        _say(f"{service.name:{width}}  {summary(service)}{where}")
    if not found:
        _say("No services.")


@services.command()
@_name
@_workspace
@_machine
@_json
@click.pass_obj
def describe(operator: Operator, /, as_json: bool, **params: Any) -> None:
    """Show a service's status and spec."""
    status = _describe(operator, params)
    _report(status, as_json)
    if not as_json:
        spec = status.spec
        facts = {
            "command": shlex.join([spec.program, *spec.args]),
            "cwd": spec.cwd,
            "workspace": status.workspace,
            "machine": status.machine,
            "env": shlex.join(f"{name}={value}" for name, value in spec.env.items()),
            "ready": ", ".join(f"{k} {v}" for k, v in (spec.ready or {}).items() if v),
            "restart": spec.restart,
            "owner": f"session {status.owner.get('session')}" if status.owner else "",
        }
        for label, fact in facts.items():
            if fact:
                _say(f"  {label:10} {fact}")


@services.command()
@_name
@click.option("-n", "--lines", default=100, show_default=True, help="How many, up to 1000.")
@click.option("--head", is_flag=True, help="The first lines, rather than the last.")
@click.option("--grep", metavar="RE", help="Only lines that match.")
@click.option("-f", "--follow", is_flag=True, help="Go on until it ends; with --json, wait once.")
@click.option("--screen", is_flag=True, help="Show what its terminal shows.")
@click.option("--raw", is_flag=True, help="Print what its terminal got, escape codes and all.")
@_cursor
@_timeout
@_workspace
@_machine
@_json
@click.pass_obj
def logs(operator: Operator, /, as_json: bool, **params: Any) -> None:
    """Show a service's output."""
    if as_json:
        _print_json(_call(operator, "logs", params))
        return
    view = LogView.from_json(_call(operator, "logs", params | {"follow": False}))
    _print_output(view)
    while params["follow"] and view.log.live:
        onward = {"lines": 1000, "head": False, **_place(view.log)}
        cursor = None if params["screen"] else view.log.cursor
        view = LogView.from_json(_call(operator, "logs", params | onward | {"cursor": cursor}))
        if view.log.truncated and not (params["screen"] or params["raw"]):
            click.echo("[some lines were skipped]", err=True)
        if not view.log.timed_out:
            _print_output(view)


@services.command()
@_name
@click.option("--until", type=click.Choice(["exit", "ready"]), default="exit", show_default=True)
@click.option("--pattern", metavar="RE", help="Wait for output that matches instead.")
@_cursor
@_timeout
@_workspace
@_machine
@_json
@click.pass_obj
def wait(operator: Operator, /, as_json: bool, **params: Any) -> None:
    """Wait for a service to end, be ready or print something. Fails if it does not."""
    status = ServiceWaited.from_json(_call(operator, "wait", params))
    _report(status, as_json, ok=status.met)
    if status.match and not as_json:
        _say(status.match)


@services.command()
@_name
@click.argument("text", required=False)
@click.option("--enter/--no-enter", default=True, help="Press Enter after the text, the default.")
@click.option("--key", "keys", multiple=True, metavar="KEY", help="Such as tab, up or ctrl-c.")
@click.option("--signal", metavar="NAME", help="INT, TERM, HUP, QUIT or KILL.")
@_workspace
@_machine
@_json
@click.pass_obj
def send(operator: Operator, /, as_json: bool, **params: Any) -> None:
    """Type into a service, or signal it."""
    _report(ServiceSent.from_json(_call(operator, "send", params)), as_json)


@services.command()
@_name
@_workspace
@_machine
@_json
@click.pass_obj
def stop(operator: Operator, /, as_json: bool, **params: Any) -> None:
    """End a service and all of its processes."""
    _report(ServiceStatus.from_json(_call(operator, "stop", params)), as_json)


@services.command()
@_name
@_timeout
@_workspace
@_machine
@_json
@click.pass_obj
def restart(operator: Operator, /, as_json: bool, **params: Any) -> None:
    """Launch a service afresh, whether or not it has ended."""
    status = ServiceStarted.from_json(_call(operator, "restart", params))
    spec = _describe(operator, {"name": status.name, **_place(status)}).spec
    _report(status, as_json, ok=_came_up(status, bool(spec.ready)))


@services.command()
@_name
@_workspace
@_machine
@click.pass_obj
def attach(operator: Operator, /, **params: Any) -> None:
    """Join a service's terminal. Ctrl-] detaches, and leaves it running."""
    status = _describe(operator, params)
    name = status.name
    if status.machine:
        raise click.ClickException(
            f"{name} runs on the machine {status.machine}, and only a terminal on this one can be "
            "joined. Try `logs --screen --follow` and `send`."
        )
    if status.detached or not status.spec.pty:
        raise click.ClickException(f"{name} has no terminal. Try `logs --follow`.")
    if not status.pid:
        raise click.ClickException(f"{name} is not running: its state is {status.state}.")
    click.echo(f"Attaching to {name}. Ctrl-] detaches.", err=True)
    try:
        running = attach_terminal(operator.state_dir, status.pid)
    except UserError as error:
        raise click.ClickException(str(error)) from None
    click.echo(f"Detached from {name}." if running else f"{name} has ended.", err=True)


def _call(operator: Operator, op: str, params: Mapping[str, Any]) -> Any:
    timeout = min(3600, max(0, params.get("timeout", 0))) + _TIMEOUT_MARGIN
    if params.get("machine") is None:  # A gateway of an earlier release would refuse the key.
        params = {key: value for key, value in params.items() if key != "machine"}
    return operator.call(f"services.{op}", params, timeout=timeout)


def _place(status: ServiceStatus) -> dict[str, str]:
    return {"workspace": status.workspace, "machine": status.machine or OWN_MACHINE}


def _describe(operator: Operator, params: Mapping[str, object]) -> ServiceDescribed:
    return ServiceDescribed.from_json(_call(operator, "describe", params))


def _came_up(status: ServiceStatus, awaited: bool) -> bool:
    if status.ready_at:
        return True
    return not awaited and status.state in ("running", "exited")


def _report(status: ServiceStatus, as_json: bool, *, ok: bool = True) -> None:
    if as_json:
        _print_json(asdict(status))
    else:
        timed_out = isinstance(status, ServiceStarted | ServiceWaited) and status.timed_out
        _say(f"{status.name}: {summary(status)}{', timed out' if timed_out else ''}")
    if not ok:
        click.get_current_context().exit(1)


def _print_output(view: LogView) -> None:
    if view.rows is not None:
        _say(screen_text(view.rows))
    else:
        click.echo(view.log.text if view.raw is None else view.raw, nl=False, color=True)


def _print_json(reply: object) -> None:
    click.echo(json.dumps(reply, indent=2))


def _say(text: str) -> None:
    click.echo(printable(text))
