"""`gateway update`."""

import asyncio
import signal
import sys
from collections.abc import Callable, Coroutine
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, TypeVar

import click

from gateway.builtin.updates import wording
from gateway.cli.operator import Operator
from gateway.cli.output import json_option, print_json, say, table

if TYPE_CHECKING:
    from gateway.builtin.updates.updater import Updater

T = TypeVar("T")

_PATIENCE = 360.0  # An update's own deadline comes first, and says more.


@click.command()
@click.argument("name", required=False)
@click.option("--check", is_flag=True, help="Only look. Without NAME, at every program.")
@json_option
@click.pass_obj
def update(operator: Operator, name: str | None, check: bool, as_json: bool) -> None:
    """Update the gateway, or the agent program NAME. Work in flight carries on."""
    result = _check(operator, name) if check else _install(operator, name or "gateway")
    if as_json:
        print_json(result)
    elif check:
        rows = ((c["name"], c["installed"], c["latest"], wording.verdict(c)) for c in result)
        table(("program", "installed", "latest", ""), rows, "")
    else:
        say(wording.summary(result))


def _check(operator: Operator, name: str | None) -> Any:
    if operator.gateway_pid is None:
        return list(map(asdict, _here(operator, lambda updater: updater.check(name))))
    return operator.call("updates.check", {"name": name}, timeout=_PATIENCE)


def _install(operator: Operator, name: str) -> Any:
    from gateway.cli.running import wait_for_gateway

    if sys.stderr.isatty():
        click.echo("This can take a few minutes.", err=True)
    if operator.gateway_pid is None:
        return asdict(_here(operator, lambda updater: updater.update(name))) | {"restarting": False}
    started_at = operator.call("status", {})["started_at"]
    outcome = operator.call("updates.install", {"name": name}, timeout=_PATIENCE)
    if outcome["restarting"]:
        wait_for_gateway(operator, after=started_at)
    return outcome


def _here(operator: Operator, work: Callable[["Updater"], Coroutine[Any, Any, T]]) -> T:
    """With no gateway to ask, do in this process what it would have done."""
    from gateway.builtin.updates.shell import run_here
    from gateway.builtin.updates.updater import Updater
    from gateway.contract.extension import UserError

    config = operator.config
    # Like Ctrl-C, so that no updater is left running without the lock.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        return asyncio.run(work(Updater(lambda: config, run_here)))
    except UserError as error:
        raise click.ClickException(operator.redact(str(error))) from None
