"""Starting, reloading, restarting and stopping."""

import asyncio
import contextlib
import logging
import os
import signal
import sys
import time
from pathlib import Path
from typing import Any

import click
import psutil

from gateway import locks
from gateway.cli.operator import Interrupted, NotRunning, Operator
from gateway.cli.output import json_option, print_json, say
from gateway.host import tree
from gateway.host.client import HostError, stop_everything

_STOP_PATIENCE = 25.0
_RESTART_PATIENCE = 60.0


@click.command()
@click.pass_obj
def run(operator: Operator) -> None:
    """Serve in the foreground. Ctrl-C stops everything; SIGTERM leaves agents working."""
    tree.leave_tree()
    signal.signal(signal.SIGHUP, lambda *_: None)  # Until there is something to reload.

    from gateway import app, logs
    from gateway.config import last_good, places
    from gateway.config.loading import load_or_fall_back
    from gateway.config.problems import ConfigError
    from gateway.redaction import Redactor
    from gateway.store.database import StoreError

    source, redact = operator.source, Redactor()
    try:
        config, error = load_or_fall_back(source, operator.plugins)
        redact.add(config.sensitive)
        _claim(config.state_dir, last_good.state_dir(source.path))
        on_terminal = any(config.channel_types[c.type].fallback for c in config.channels.values())
        level = logging.WARNING if on_terminal else logging.INFO
        with logs.logging_to(places.log_file(config.state_dir), redact, console_level=level):
            farewell = asyncio.run(app.serve(source, config, error, operator.plugins, redact))
    except (ConfigError, StoreError, HostError, OSError) as failure:
        raise click.ClickException(redact(str(failure))) from None
    if farewell == "restart":
        sys.stdout.flush()
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])


def _claim(state_dir: Path, earlier: Path | None) -> None:
    """Take the state directory's lock, for as long as this process lives."""
    if earlier and earlier != state_dir and (pid := locks.holder(locks.gateway_lock(earlier))):
        raise click.ClickException(f"A gateway (pid {pid}) is serving this config from {earlier}.")
    lock = locks.gateway_lock(state_dir)
    if locks.acquire(lock) is None:
        raise click.ClickException(
            f"A gateway (pid {locks.holder(lock)}) is already running on {state_dir}."
        )
    for name in ("attachments", "outbox"):
        (state_dir / name).mkdir(0o700, exist_ok=True)


@click.command()
@json_option
@click.pass_obj
def stop(operator: Operator, as_json: bool) -> None:
    """End the gateway, the host and every child but detached services."""
    tree.leave_tree()
    state_dir, pid = operator.state_dir, operator.gateway_pid
    if pid:
        with contextlib.suppress(psutil.NoSuchProcess):
            _stop_gateway(operator, psutil.Process(pid))
    try:
        if state_dir.exists():
            asyncio.run(stop_everything(state_dir))
    except HostError as error:
        raise click.ClickException(str(error)) from None
    if as_json:
        print_json({"stopped": True, "pid": pid})
    else:
        say("Stopped." if pid else "No gateway was running, and nothing of one is left.")


def _stop_gateway(operator: Operator, gateway: psutil.Process) -> None:
    patience = _STOP_PATIENCE
    try:
        operator.call("stop", {}, timeout=5)
    except (NotRunning, Interrupted):
        pass
    except click.ClickException:
        patience = 0
    deadline = time.monotonic() + patience
    while gateway.is_running() and gateway.status() != psutil.STATUS_ZOMBIE:
        if time.monotonic() > deadline + 5:
            raise click.ClickException(f"The gateway (pid {gateway.pid}) has outlasted KILL.")
        if time.monotonic() > deadline:
            gateway.kill()
        time.sleep(0.02)


@click.command()
@json_option
@click.pass_obj
def restart(operator: Operator, as_json: bool) -> None:
    """Restart the gateway in place. Agents keep working."""
    status = restart_and_wait(operator)
    if as_json:
        print_json({"pid": status["pid"], "version": status["version"]})
    else:
        say(f"Restarted as pid {status['pid']}.")


def restart_and_wait(operator: Operator) -> dict[str, Any]:
    before = operator.call("restart", {})["started_at"]
    deadline = time.monotonic() + _RESTART_PATIENCE
    while time.monotonic() < deadline:
        with contextlib.suppress(NotRunning, Interrupted):
            status: dict[str, Any] = operator.call("status", {})
            if status["started_at"] != before:
                return status
        time.sleep(0.05)
    raise click.ClickException("The gateway has not come back. `gateway logs` may say why.")


@click.command()
@click.option("--dry-run", is_flag=True, help="Only say what would happen.")
@json_option
@click.pass_obj
def reload(operator: Operator, dry_run: bool, as_json: bool) -> None:
    """Apply the config file. Busy agents restart only when their work is done."""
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
