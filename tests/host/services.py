"""Services on a real host, in few words."""

import sys
from pathlib import Path
from typing import Any

from gateway.hosts.client import HostClient
from gateway.testing import eventually
from tests.host.hosts import ENV

Json = dict[str, Any]

OWNER = {"session": "s1"}
WAITS_FOR_GO = "until [ -e go ]; do sleep 0.02; done"
#: Injected into a host, so that relaunches do not take seconds.
NO_PAUSES = "import gateway.host.services.policy as p; p.RelaunchDelays.after = lambda *_: 0.01"


class ServiceClient:
    def __init__(self, client: HostClient, folder: Path, workspace: str = "shop") -> None:
        self.client, self.folder, self.workspace = client, folder, workspace
        self.environment = dict(ENV)

    async def ask(self, op: str, name: str = "s", **fields: Any) -> Json:
        """The reply, with the fields of its status moved to the top."""
        defaults = {"workspace": self.workspace, "environment": self.environment}
        reply = await self.client.request(f"service.{op}", name=name, **defaults | fields)
        return reply.pop("service", {}) | reply

    async def start(self, script: str, name: str = "s", **spec: Any) -> Json:
        request = {key: spec.pop(key, None) for key in ("owner", "timeout", "key")}
        command = {"program": "sh", "args": ["-c", script], "cwd": str(self.folder)}
        return await self.ask("start", spec={"name": name, **command, **spec}, **request)

    async def python(self, program: str, name: str = "s", **spec: Any) -> Json:
        return await self.start("", name, program=sys.executable, args=["-uc", program], **spec)

    async def finish(self, script: str, name: str = "s", **spec: Any) -> Json:
        await self.start(script, name, **spec)
        return await self.reaches("exited", "failed", name=name)

    async def prints(self, pattern: str, name: str = "s", **fields: Any) -> str:
        reply = await self.ask("wait", name, pattern=pattern, **fields)
        assert reply["met"], await self.log(name)
        return reply["match"]

    async def reaches(self, *states: str, name: str = "s") -> Json:
        async def reached() -> Json | None:
            status = await self.ask("describe", name)
            return status if status["state"] in states else None

        return await eventually(reached, f"the service {name} to be {' or '.join(states)}")

    async def log(self, name: str = "s", **fields: Any) -> str:
        return (await self.ask("logs", name, **fields))["text"]

    async def names(self) -> list[str]:
        return [service["name"] for service in (await self.ask("list"))["services"]]

    async def completions(self, wait: float = 0) -> list[Json]:
        return (await self.ask("completions", timeout=wait))["completions"]

    def go(self) -> None:
        (self.folder / "go").touch()
