"""What the plugin adds to a running gateway."""

from gateway.api import Extension, Gateway, Operation
from gateway_services import completions
from gateway_services.chat import ServicesCommand
from gateway_services.desk import Desk
from gateway_services.params import Logs, Named, Restart, Send, Start, Wait, Within
from gateway_services.tool import ServiceTool


class Services(Extension):
    def __init__(self, gateway: Gateway) -> None:
        self._gateway, desk, one = gateway, Desk(gateway), "/services/{name}"
        self.tools = [ServiceTool(desk).tool]
        self.commands = [ServicesCommand(desk).command]
        self.operations = [
            Operation("services.start", "Start a service.", Start, desk.start),
            Operation(
                "services.list",
                "The live services, then the ten that ended last.",
                Within,
                desk.listing,
                ("GET", "/services"),
            ),
            Operation(
                "services.describe",
                "A service's status and spec.",
                Named,
                desk.describe,
                ("GET", one),
            ),
            Operation(
                "services.logs",
                "A service's output, and on request its screen.",
                Logs,
                desk.logs,
                ("GET", f"{one}/logs"),
            ),
            Operation(
                "services.wait",
                "Wait for a service to end, be ready or print something.",
                Wait,
                desk.wait,
                ("GET", f"{one}/wait"),
            ),
            Operation(
                "services.send",
                "Type into a service, or signal it.",
                Send,
                desk.send,
                ("POST", f"{one}/send"),
            ),
            Operation(
                "services.stop",
                "End a service and all of its processes.",
                Named,
                desk.stop,
                ("POST", f"{one}/stop"),
            ),
            Operation(
                "services.restart",
                "Launch a service afresh.",
                Restart,
                desk.restart,
                ("POST", f"{one}/restart"),
            ),
        ]

    async def run(self) -> None:
        await completions.relay(self._gateway)
