"""/services, and the buttons under it."""

from gateway.api import (
    Button,
    Buttons,
    Command,
    CommandCall,
    Reply,
    UserError,
    code,
    code_block,
    escape,
    shorten,
)
from gateway_services.desk import Desk, Json, workspace_of
from gateway_services.params import Logs, Named, Restart, Within
from gateway_services.wording import is_live, summary

_USAGE = "Use /services, /services NAME, or /services logs, restart or stop and a name."
_BUTTON_ROWS = 5
_LOG_LINES, _LOG_CHARACTERS = 40, 3500
_READY_PATIENCE = 10.0


class ServicesCommand:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self.command = Command("services", "Long-running commands in this workspace", self.run)

    async def run(self, call: CommandCall) -> Reply | str:
        desk, workspace = self._desk, workspace_of(call.session)
        services = await desk.listing(Within(workspace=workspace))
        match call.text.split():
            case [] if not services:
                return "No services here. Ask the agent to start one."
            case []:
                return _listing(services)
            case [name]:
                return _listing([await desk.describe(Named(workspace=workspace, name=name))])
            case ["logs", which]:
                wanted = Logs(workspace=workspace, name=_name(which, services), lines=_LOG_LINES)
                return _log(await desk.logs(wanted))
            case ["restart", which]:
                name = _name(which, services)
                restart = Restart(workspace=workspace, name=name, timeout=_READY_PATIENCE)
                return _listing([await desk.restart(restart, key=call.id)])
            case ["stop", which]:
                named = Named(workspace=workspace, name=_name(which, services))
                return _listing([await desk.stop(named)])
        raise UserError(_USAGE)


def _name(which: str, services: list[Json]) -> str:
    """A button gives an id: a name may not fit, and may since have passed to another service."""
    if not which.startswith("#"):
        return which
    for service in services:
        if service["id"] == which[1:]:
            return str(service["name"])
    raise UserError("That service is no longer listed. See /services.")


def _listing(services: list[Json]) -> Reply:
    lines = [f"- {code(service['name'])} {escape(summary(service))}" for service in services]
    if len(services) > _BUTTON_ROWS:
        lines.append("\n`/services NAME` has the buttons for any of them.")
    return Reply("\n".join(lines), _buttons(services[:_BUTTON_ROWS]))


def _log(reply: Json) -> Reply:
    text = reply["text"][-_LOG_CHARACTERS:]
    body = code_block(text) if text.strip() else "It has printed nothing."
    return Reply(f"{code(reply['name'])} {escape(summary(reply))}\n{body}", _buttons([reply]))


def _buttons(services: list[Json]) -> Buttons:
    def row(service: Json) -> tuple[Button, ...]:
        actions = ("Logs", "Restart", "Stop") if is_live(service) else ("Logs", "Restart")
        which = f" {shorten(service['name'], 24)}" if len(services) > 1 else ""
        return tuple(Button(a + which, f"/services {a.lower()} #{service['id']}") for a in actions)

    return tuple(map(row, services))
