"""`gateway schedules`."""

import json
from typing import TYPE_CHECKING

import click

from gateway.api import Operator, previews, printable

if TYPE_CHECKING:
    from gateway_schedules.operations import ScheduleJson

_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


@click.group()
def schedules() -> None:
    """Have a chat's agent prompted later, once or repeatedly."""


@schedules.command("list")
@click.option("--to", metavar="CHANNEL:CHAT", help="Only this chat's.")
@_json
@click.pass_obj
def listing(operator: Operator, to: str | None, as_json: bool) -> None:
    """List schedules, the next to fire first."""
    found = operator.call("schedules.list", {"to": to})
    _print(found, as_json, "\n".join(map(_line, found)) or "There are no schedules.")


@schedules.command()
@click.argument("prompt")
@click.option("--to", metavar="CHANNEL:CHAT", required=True, help="As `gateway status` shows it.")
@click.option("--at", metavar="TIME", help="Once: 18:30, '2031-05-04 09:00', or a delay like 20m.")
@click.option("--cron", metavar="FIELDS", help="Repeatedly, such as '0 9 * * 1-5'.")
@click.option("--timezone", metavar="ZONE", help="Such as Europe/Berlin.")
@click.option("--heartbeat", is_flag=True, help="Post nothing when there is nothing to report.")
@_json
@click.pass_obj
def create(operator: Operator, /, as_json: bool, to: str, **params: object) -> None:
    """Schedule PROMPT, with either --at or --cron."""
    channels = [channel["name"] for channel in operator.call("status", {})["channels"]]
    if to.partition(":")[0] not in channels:
        raise click.ClickException(f"--to has to begin with a channel: {', '.join(channels)}.")
    schedule = operator.call("schedules.create", {"to": to, **params})
    _print(schedule, as_json, _line(schedule))


@schedules.command()
@click.argument("id")
@_json
@click.pass_obj
def delete(operator: Operator, id: str, as_json: bool) -> None:
    """Delete a schedule."""
    _print(operator.call("schedules.delete", {"id": id}), as_json, "Deleted.")


def _line(schedule: "ScheduleJson") -> str:
    from gateway_schedules.timing import format_time

    prompt = previews.one_line(schedule["prompt"], 60)
    cells = (
        schedule["id"],
        f"{schedule['channel']}:{schedule['chat']}",
        (schedule["cron"] or "once") + (" (heartbeat)" if schedule["heartbeat"] else ""),
        f"next {format_time(schedule['next_at'], schedule['timezone'])}",
        printable(f"in {project}", strict=True) if (project := schedule.get("project")) else "",
        printable(prompt, strict=True),
    )
    return "  ".join(filter(None, cells))


def _print(data: object, as_json: bool, text: str) -> None:
    click.echo(json.dumps(data, indent=2) if as_json else text)
