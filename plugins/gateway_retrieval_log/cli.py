"""`gateway retrievals`."""

import json
from datetime import datetime

import click

from gateway.api import Operator, printable

_CALL_TIMEOUT = 600

_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


@click.group()
def retrievals() -> None:
    """See which notes the agents use, and mark the unused ones as stale."""


@retrievals.command("list")
@click.option("--agent", help="Only this agent's retrievals.")
@click.option("--limit", type=click.IntRange(1, 1000), default=20, show_default=True)
@_json
@click.pass_obj
def latest(operator: Operator, agent: str | None, limit: int, as_json: bool) -> None:
    """List the latest retrievals, newest first."""
    events = operator.call(
        "retrievals.list", {"agent": agent, "limit": limit}, timeout=_CALL_TIMEOUT
    )
    lines = [f"{_time(e['at'])}  {e['agent']}  {e['via']}  {', '.join(e['notes'])}" for e in events]
    _print(events, as_json, lines or ["Nothing has been logged."])


@retrievals.command()
@click.option("--dry-run", is_flag=True, help="Only list what would be marked.")
@_json
@click.pass_obj
def cleanup(operator: Operator, dry_run: bool, as_json: bool) -> None:
    """Run the nightly clean-up now. It marks notes as stale, and deletes nothing."""
    result = operator.call("retrievals.cleanup", {"dry_run": dry_run}, timeout=_CALL_TIMEOUT)
    lines = [f"{note['note']}  last used {_time(note['used_at'])}" for note in result["stale"]]
    summary = f"{'Would be marked' if dry_run else 'Marked'} as stale: {len(lines)}."
    _print(result, as_json, [*lines, summary])


def _time(moment: float) -> str:
    return f"{datetime.fromtimestamp(moment):%Y-%m-%d %H:%M}"


def _print(data: object, as_json: bool, lines: list[str]) -> None:
    text = "\n".join(printable(line, strict=True) for line in lines)
    click.echo(json.dumps(data, indent=2) if as_json else text)
