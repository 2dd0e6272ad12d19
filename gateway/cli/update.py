"""`gateway update`."""

import asyncio
import signal
import sys
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, TypeVar

import click

from gateway.builtin.updates.results import Check, Outcome
from gateway.cli.operator import Operator
from gateway.cli.output import json_option, print_json, say, table

if TYPE_CHECKING:
    from gateway.builtin.updates.updater import Updater
    from gateway.config.model import Config
    from gateway.hosts.link import Link

T = TypeVar("T")

_TIMEOUT = 360.0  # Longer than an update's own, whose error says more.


@click.command()
@click.argument("name", required=False)
@click.option("--check", is_flag=True, help="Only look. Without NAME, at every program.")
@json_option
@click.pass_obj
def update(operator: Operator, name: str | None, check: bool, as_json: bool) -> None:
    """Update the gateway, or the agent program NAME. Work in flight carries on."""
    if not check:
        outcome = _install(operator, name or "gateway")
        return print_json(asdict(outcome)) if as_json else say(outcome.summary)
    checks = _check(operator, name)
    if as_json:
        return print_json(list(map(asdict, checks)))
    rows = ((c.name, c.installed, c.latest, c.verdict) for c in checks)
    return table(("program", "installed", "latest", ""), rows, "")


def _check(operator: Operator, name: str | None) -> list[Check]:
    if operator.gateway_pid is None:
        return _without_gateway(operator, lambda updater: updater.check(name))
    return [Check(**c) for c in operator.call("updates.check", {"name": name}, timeout=_TIMEOUT)]


def _install(operator: Operator, name: str) -> Outcome:
    from gateway.cli.reloading import wait_for_gateway

    if sys.stderr.isatty():
        click.echo("This can take a few minutes.", err=True)
    if operator.gateway_pid is None:
        outcome = _without_gateway(operator, lambda updater: updater.update(name))
        return outcome.redacted(operator.redact)
    started_at = operator.call("status", {})["started_at"]
    outcome = Outcome(**operator.call("updates.install", {"name": name}, timeout=_TIMEOUT))
    if outcome.restarting:
        wait_for_gateway(operator, after=started_at)
    return outcome


def _without_gateway(operator: Operator, work: Callable[["Updater"], Coroutine[Any, Any, T]]) -> T:
    """With no gateway to ask, do in this process what it would have done."""
    from gateway.builtin.updates.updater import Updater
    from gateway.contract.extension import UserError
    from gateway.machines.visits import Visits

    config = operator.config

    async def run() -> T:
        async with Visits(config) as visits, AsyncExitStack() as hosts:

            async def reach(machine: str) -> "tuple[Config, Link]":
                there, host = await hosts.enter_async_context(visits.host(machine))
                operator.redact.add(there.sensitive)
                return there, host

            task = asyncio.create_task(work(Updater(lambda: config, reach=reach)))
            # SIGTERM acts like Ctrl-C, so that no updater is left running without the lock.
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
            return await task

    try:
        return asyncio.run(run())
    except asyncio.CancelledError:
        raise click.Abort from None
    except UserError as error:
        raise click.ClickException(operator.redact(str(error))) from None
