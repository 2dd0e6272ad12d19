"""What the plugin adds to a running gateway."""

from collections.abc import Awaitable, Callable
from dataclasses import asdict
from typing import TypeVar

from gateway.api import Extension, Gateway, Operation, ServiceStatus
from gateway_services import completions
from gateway_services.chat import ServicesCommand
from gateway_services.operations import ServiceOperations
from gateway_services.params import Logs, Restart, Send, ServiceParams, Start, Wait, WorkspaceParams
from gateway_services.tool import ServiceTool

P = TypeVar("P")


class Services(Extension):
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._operations = operations = ServiceOperations(gateway)
        one = "/services/{name}"
        self.tools = [ServiceTool(operations).tool]
        self.commands = [ServicesCommand(operations).command]
        self.operations = [
            Operation("services.start", "Start a service.", Start, _as_json(operations.start)),
            Operation(
                "services.list",
                "The live services, then the ten that ended last.",
                WorkspaceParams,
                self._list,
                ("GET", "/services"),
            ),
            Operation(
                "services.describe",
                "A service's status and spec.",
                ServiceParams,
                _as_json(operations.describe),
                ("GET", one),
            ),
            Operation(
                "services.logs",
                "A service's output, and on request its screen.",
                Logs,
                self._logs,
                ("GET", f"{one}/logs"),
            ),
            Operation(
                "services.wait",
                "Wait for a service to end, be ready or print something.",
                Wait,
                _as_json(operations.wait),
                ("GET", f"{one}/wait"),
            ),
            Operation(
                "services.send",
                "Type into a service, or signal it.",
                Send,
                _as_json(operations.send),
                ("POST", f"{one}/send"),
            ),
            Operation(
                "services.stop",
                "End a service and all of its processes.",
                ServiceParams,
                _as_json(operations.stop),
                ("POST", f"{one}/stop"),
            ),
            Operation(
                "services.restart",
                "Launch a service afresh.",
                Restart,
                _as_json(operations.restart),
                ("POST", f"{one}/restart"),
            ),
        ]

    async def run(self) -> None:
        await completions.relay(self._gateway)

    async def _list(self, params: WorkspaceParams) -> list[dict[str, object]]:
        return [asdict(status) for status in await self._operations.list(params)]

    async def _logs(self, params: Logs) -> dict[str, object]:
        return (await self._operations.logs(params)).to_json()


def _as_json(
    operation: Callable[[P], Awaitable[ServiceStatus]],
) -> Callable[[P], Awaitable[dict[str, object]]]:
    async def run(params: P) -> dict[str, object]:
        return asdict(await operation(params))

    return run
