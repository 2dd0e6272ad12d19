"""`gateway status`."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gateway.base.wording import ago, format_count, format_duration
from gateway.cli.operator import NotRunning, Operator
from gateway.cli.output import json_option, print_json, say, table

if TYPE_CHECKING:
    from gateway.builtin.operations.session_json import SessionJson
    from gateway.builtin.operations.status_json import StatusJson


@click.command()
@json_option
@click.pass_obj
def status(operator: Operator, as_json: bool) -> None:
    """Show channels, sessions and anything that needs attention."""
    try:
        found: StatusJson = operator.call("status", {})
    except NotRunning:
        import asyncio

        from gateway.hosts.supervision import find_hosts

        host = asyncio.run(_host_pid(operator.state_dir)) if operator.state_dir.exists() else None
        cut_off = next(iter(find_hosts(operator.state_dir)), None)
        if as_json:
            print_json({"pid": None, "host_pid": host or cut_off, "channels": [], "sessions": []})
        elif host:
            say(f"The host (pid {host}) is still looking after its agents.")
        elif cut_off:
            say(f"A host (pid {cut_off}) is running but cannot be reached. `gateway stop` ends it.")
        raise
    if as_json:
        return print_json(found)
    say(f"Gateway {found['version']}, pid {found['pid']}, started {ago(found['started_at'])}")
    say(f"Host: pid {found['host_pid']}" if found["host_pid"] else "Host: not connected")
    if found["http_url"]:
        say(f"HTTP: {found['http_url']}")
    for channel in found["channels"]:
        health = "healthy" if channel["healthy"] else channel["problem"] or "connecting"
        say(f"Channel {channel['name']}: {health}", "green" if channel["healthy"] else "red")
    for machine in found.get("machines", ()):
        since = (
            f" for {format_duration(found['now'] - machine['since'])}" if machine["since"] else ""
        )
        line = f"Machine {machine['name']}: {machine['status']}{since}"
        line += f", {machine['live']} of {machine['max_live']} agents live"
        well = machine["status"] == "connected" and not machine["problem"]
        say("; ".join(filter(None, [line, machine["problem"]])), "green" if well else "red")
    for warning in _warnings(found):
        say(warning, "yellow")
    click.echo()
    return print_sessions(found["sessions"])


def print_sessions(sessions: list["SessionJson"]) -> None:
    """A chat command alone makes a session with no title, which is left out."""

    def notes(session: "SessionJson") -> str:
        found = [task["description"] for task in session["background"]]
        found += ["restart pending"] if session["restart_pending"] else []
        found += ["pinned"] if session["pinned"] else []
        found += [f"unread {session['unread']}"] if session["unread"] else []
        found += [f"{session['queued']} queued"] if session["queued"] else []
        return ", ".join(found)

    table(
        ("session", "title", "folder", "used", "chat", "agent", "state", "pid", ""),
        (
            (
                s["id"],
                "  " * (depth - 1) + "└ " * bool(depth) + s["title"],
                _folder(s),
                ago(s["used_at"]),
                f"{s['channel']}:{s['chat']}",
                s["agent"],
                s["state"],
                s["pid"],
                notes(s),
            )
            for s, depth in _nested(sessions)
            if s["title"] or s["pinned"]
        ),
        "No sessions.",
    )


def _nested(sessions: list["SessionJson"]) -> Iterator[tuple["SessionJson", int]]:
    """Each with its depth, and children right after their parent if that is among them."""
    ids, children = {session["id"] for session in sessions}, defaultdict(list)
    for session in sessions:
        parent = session.get("child_of")
        children[parent if parent in ids else None].append(session)

    def below(parent: str | None, depth: int) -> Iterator[tuple["SessionJson", int]]:
        for session in children[parent]:
            yield session, depth
            yield from below(session["id"], depth + 1)

    return below(None, 0)


def _folder(session: "SessionJson") -> str:
    path = session.get("workspace", "")  # The running gateway may be an earlier release.
    if (machine := session.get("machine")) is not None:
        return f"{machine or '?'}:{path}"
    folder, home = Path(path), Path.home()
    return str("~" / folder.relative_to(home)) if folder.is_relative_to(home) else path


def _warnings(found: "StatusJson") -> list[str]:
    errors = {
        "On the last good settings": found["config_error"],
        "Store": found["store_error"],
        "Host": found["host_error"],
        "HTTP": found["http_error"],
    }
    warnings = [f"{label}: {error}" for label, error in errors.items() if error]
    warnings += [f"Plugin {name}: {error}" for name, error in found["plugin_errors"].items()]
    warnings += [
        f"Agent {name}: its login is missing or has expired (seen {ago(since)}). "
        f"Send /login {name} to the bot in private, or sign it in on this machine "
        "(if it is confined, in `gateway shell`)."
        for name, since in found.get("expired_logins", {}).items()
    ]
    if found["host_replacement_pending"]:
        warnings.append(
            "The host will be replaced once nothing is busy; `gateway host replace` forces it."
        )
    for state, count in found["outbox"].items():
        if count:
            warnings.append(
                f"Outbox: {format_count(count, 'message')} {state}; see `gateway outbox`."
            )
    return warnings


async def _host_pid(state_dir: Path) -> int | None:
    from gateway.hosts.client import HostClient, HostError

    async with HostClient(state_dir, start=False) as host:
        try:
            return (await host.ping()).pid
        except HostError:
            return None
