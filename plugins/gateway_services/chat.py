"""/services, and the buttons under it."""

from collections.abc import Sequence

from gateway.api import (
    Button,
    Buttons,
    Command,
    CommandCall,
    Reply,
    ServiceLog,
    ServiceStatus,
    UserError,
    code,
    code_block,
    escape,
    shorten,
)
from gateway_services.operations import ServiceOperations
from gateway_services.params import Logs, Restart, ServiceParams, WorkspaceParams
from gateway_services.text import summary

_USAGE = "Use /services, /services NAME, or /services logs, restart or stop and a name."
_BUTTON_ROWS = 5
_LOG_LINES, _LOG_CHARACTERS = 40, 3500
_READY_TIMEOUT = 10.0


class ServicesCommand:
    def __init__(self, operations: ServiceOperations) -> None:
        self._operations = operations
        self.command = Command("services", "Long-running commands in this workspace", self.run)

    async def run(self, call: CommandCall) -> Reply | str:
        operations, session = self._operations, call.session
        workspace = str(session.workspace)
        services = await operations.list(WorkspaceParams(workspace=workspace), session)
        match call.text.split():
            case [] if not services:
                return "No services here. Ask the agent to start one."
            case []:
                return _listing(services)
            case [name]:
                named = ServiceParams(workspace=workspace, name=name)
                return _listing([await operations.describe(named, session)])
            case ["logs", which]:
                wanted = Logs(workspace=workspace, name=_name(which, services), lines=_LOG_LINES)
                return _log((await operations.logs(wanted, session)).log)
            case ["restart", which]:
                name = _name(which, services)
                restart = Restart(workspace=workspace, name=name, timeout=_READY_TIMEOUT)
                return _listing(
                    [await operations.restart(restart, session, call.id, keep_owner=True)]
                )
            case ["stop", which]:
                named = ServiceParams(workspace=workspace, name=_name(which, services))
                return _listing([await operations.stop(named, session)])
        raise UserError(_USAGE)


def _name(which: str, services: Sequence[ServiceStatus]) -> str:
    """A button gives an id: a name may not fit, and may since have passed to another service."""
    if not which.startswith("#"):
        return which
    for service in services:
        if service.id == which[1:]:
            return service.name
    raise UserError("That service is no longer listed. See /services.")


def _listing(services: Sequence[ServiceStatus]) -> Reply:
    lines = [f"- {code(service.name)} {escape(summary(service))}" for service in services]
    if len(services) > _BUTTON_ROWS:
        lines.append("\n`/services NAME` has the buttons for any of them.")
    return Reply("\n".join(lines), _buttons(services[:_BUTTON_ROWS]))


def _log(log: ServiceLog) -> Reply:
    text = log.text[-_LOG_CHARACTERS:]
    body = code_block(text) if text.strip() else "It has printed nothing."
    return Reply(f"{code(log.name)} {escape(summary(log))}\n{body}", _buttons([log]))


def _buttons(services: Sequence[ServiceStatus]) -> Buttons:
    def row(service: ServiceStatus) -> tuple[Button, ...]:
        actions = ("Logs", "Restart", "Stop") if service.live else ("Logs", "Restart")
        which = f" {shorten(service.name, 24)}" if len(services) > 1 else ""
        return tuple(Button(a + which, f"/services {a.lower()} #{service.id}") for a in actions)

    return tuple(map(row, services))
