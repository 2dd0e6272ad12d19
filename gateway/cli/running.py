"""Starting and stopping."""

import asyncio
import contextlib
import gc
import logging
import os
import signal
import sys
import time
from pathlib import Path

import click
import psutil

from gateway.base import locks
from gateway.cli.operator import Interrupted, NotRunning, Operator, StateDeleted, running_gateway
from gateway.cli.output import json_option, print_json, say
from gateway.host import registry, tree
from gateway.host.descriptors import raise_descriptor_limit
from gateway.hosts import supervision
from gateway.hosts.client import HostError, stop_everything

_STOP_TIMEOUT = 25.0
#: With Python's own, a turn's objects outlive two collections and count as lasting. They then bring
#: on full collections, each of which stops a gateway with 2,000 sessions for a third of a second.
_GC_THRESHOLDS = 20_000, 2, 2
_SILENT = logging.CRITICAL + 1
#: Names the lock's descriptor across a restart, so that `stop` never takes that gap for an end.
#: The next release reads it too.
_LOCK_VARIABLE = "_GATEWAY_LOCK"

log = logging.getLogger(__name__)


@click.command()
@click.option("-q", "--quiet", is_flag=True, help="Print only why it cannot start.")
@click.pass_obj
def run(operator: Operator, quiet: bool) -> None:
    """Serve in the foreground. Ctrl-C stops everything; SIGTERM leaves agents working."""
    gc.disable()  # Until `serve`: imports make many objects and no garbage.
    gc.set_threshold(*_GC_THRESHOLDS)
    tree.leave_tree()
    raise_descriptor_limit()
    signal.signal(signal.SIGHUP, lambda *_: None)  # Ignored until the gateway can reload.
    handed_over = os.environ.pop(_LOCK_VARIABLE, "")
    environment = dict(os.environ)  # Without service.env, which a restart reads afresh.

    from gateway.app import main as app
    from gateway.base import logs
    from gateway.base.redaction import Redactor
    from gateway.config import last_good, places
    from gateway.config.loading import load_or_fall_back
    from gateway.config.problems import ConfigError
    from gateway.contract.extension import StoreError

    source, redact = operator.source, Redactor()
    try:
        config, error = load_or_fall_back(source, operator.plugins)
        redact.add(config.sensitive)
        if handed_over.isdecimal():
            os.close(int(handed_over))
        lock = _lock_state_dir(config.state_dir, last_good.state_dir(source.path))
        on_terminal = any(config.channel_types[c.type].fallback for c in config.channels.values())
        level = _SILENT if quiet else logging.WARNING if on_terminal else logging.INFO
        with logs.logging_to(places.log_file(config.state_dir), redact, console_level=level):
            registry.register(config.state_dir, "gateway")
            _end_what_is_left(config.state_dir)
            ending = asyncio.run(app.serve(source, config, error, operator.plugins, redact))
    except (ConfigError, StoreError, HostError, OSError) as failure:
        raise click.ClickException(redact(str(failure))) from None
    if ending == "restart":
        sys.stdout.flush()
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        os.set_inheritable(lock, True)
        argv = [sys.executable, *sys.orig_argv[1:]]
        os.execve(sys.executable, argv, environment | {_LOCK_VARIABLE: str(lock)})


def _lock_state_dir(state_dir: Path, earlier: Path | None) -> int:
    """Take the state directory's lock, for as long as this process lives."""
    if earlier and earlier != state_dir and (pid := running_gateway(earlier)):
        raise click.ClickException(f"A gateway (pid {pid}) is serving this config from {earlier}.")
    lock = locks.gateway_lock(state_dir)
    if (pid := running_gateway(state_dir)) and not locks.is_held(lock):
        raise StateDeleted(pid, state_dir)
    if (descriptor := locks.acquire(lock)) is None:
        raise click.ClickException(
            f"A gateway (pid {locks.holder(lock)}) is already running on {state_dir}."
        )
    for name in ("attachments", "outbox"):
        (state_dir / name).mkdir(0o700, exist_ok=True)
    return descriptor


def _end_what_is_left(state_dir: Path) -> None:
    """The agents of a deleted state directory would work on unseen, and its services hold ports."""
    if supervision.was_deleted(state_dir):
        log.warning("%s was deleted or replaced; ending any processes of the old one", state_dir)
        try:
            asyncio.run(stop_everything(state_dir))
        except HostError as error:
            log.error("%s", error)


@click.command()
@click.option(
    "--state-dir",
    "root",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="End only `gateway join` and its hosts, which keep their state here.",
)
@json_option
@click.pass_obj
def stop(operator: Operator, root: Path | None, as_json: bool) -> None:
    """End the gateway, the host and every child but detached services.

    That includes the hosts of other machines. It names any that it could not reach.

    Where there is no config file, it also ends `gateway join` and all that that has started.
    """
    from gateway.cli.join import stop_joined

    if root and running_gateway(root):
        raise click.UsageError(f"{root} is a gateway's state directory: leave out --state-dir.")
    joined = (root or operator.source.is_absent) and stop_joined([root] if root else None)
    pid, missed = (None, {}) if root else stop_all(operator)
    if as_json:
        return print_json({"stopped": True, "pid": pid} | not_stopped_json(missed))
    left = "nothing of one is left here" if missed else "nothing of one is left"
    say("Stopped." if pid or joined else f"No gateway was running, and {left}.")
    return print_not_stopped(missed)


def not_stopped_json(missed: dict[str, str]) -> dict[str, object]:
    machines = [{"name": name, "problem": why} for name, why in missed.items()]
    return {"machines_not_stopped": machines} if machines else {}


def print_not_stopped(missed: dict[str, str]) -> None:
    from gateway.machines.stopping import explain

    for line in explain(missed):
        say(line, "yellow")


def stop_all(operator: Operator) -> tuple[int | None, dict[str, str]]:
    """Return the pid of the gateway, if there was one, and why any machine was not stopped."""
    from gateway.sandboxes.shutdown import shut_down_sandboxes

    tree.leave_tree()
    began = time.time()
    if pid := operator.gateway_pid:
        with contextlib.suppress(psutil.NoSuchProcess):
            gateway = psutil.Process(pid)
            _wait_or_kill(gateway, _STOP_TIMEOUT if _ask_to_stop(operator, gateway) else 0)
    state_dir = operator.state_dir
    try:
        if state_dir.exists() or registry.entries(state_dir) or supervision.find_hosts(state_dir):
            asyncio.run(shut_down_sandboxes(state_dir))
            asyncio.run(stop_everything(state_dir))
    finally:
        missed = asyncio.run(_stop_machines(operator, began))
    return pid, missed


async def _stop_machines(operator: Operator, began: float) -> dict[str, str]:
    """Those that the gateway has not got to."""
    from gateway.contract.extension import StoreError
    from gateway.machines import records
    from gateway.machines.stopping import stop_machines
    from gateway.machines.visits import in_store

    try:
        config = operator.config_in_use
    except click.ClickException:
        with contextlib.suppress(StoreError):
            await in_store(operator.state_dir, records.owe_stops)
            names = await in_store(operator.state_dir, records.in_use)
            return dict.fromkeys(sorted(names), "the config cannot be read")
        return {}
    return await stop_machines(config, tried_since=began)


def end_gateway(operator: Operator) -> None:
    """End the gateway alone, if there is one."""
    if pid := operator.gateway_pid:
        end_process(pid)


def end_process(pid: int, signum: int = signal.SIGTERM) -> None:
    """End a gateway or a `gateway join`, and kill it if it takes too long."""
    with contextlib.suppress(psutil.NoSuchProcess):
        (process := psutil.Process(pid)).send_signal(signum)
        _wait_or_kill(process, _STOP_TIMEOUT)


def _ask_to_stop(operator: Operator, gateway: psutil.Process) -> bool:
    """Whether the gateway is ending. One that hangs up may be restarting, so is asked again."""
    for _ in range(3):
        try:
            operator.call("stop", {}, timeout=5)
        except Interrupted:
            continue
        except StateDeleted:
            gateway.send_signal(signal.SIGINT)
        except click.ClickException as error:
            return isinstance(error, NotRunning)
        break
    return True


def _wait_or_kill(gateway: psutil.Process, timeout: float) -> None:
    deadline = time.monotonic() + timeout
    while tree.is_alive(gateway):
        if time.monotonic() > deadline + 5:
            raise click.ClickException(f"The gateway (pid {gateway.pid}) has outlasted KILL.")
        if time.monotonic() > deadline:
            gateway.kill()
        time.sleep(0.02)
