"""The real Claude Code in a home of its own, with an MCP server in place of the gateway's."""

import json
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path

from gateway.api import AgentSettings, Launch, McpReply, McpRequest, Ready
from gateway.testing import ModelAPI, Tool
from gateway_claude.backend import ClaudeBackend
from tests.agents.driver import Driver

BACKEND = ClaudeBackend()
ECHO = {"name": "echo", "description": "Echo.", "inputSchema": {"type": "object"}}


def bash(command, **arguments):
    return Tool("Bash", {"command": command, **arguments})


class WithEchoTool(Driver):
    def hear(self, line):
        events = super().hear(line)
        for event in events:
            if isinstance(event, McpRequest):
                self.send(McpReply(event.id, _serve(event.message)))
        return events


def _serve(message):
    match message["method"]:
        case "initialize":
            result = {
                "protocolVersion": message["params"]["protocolVersion"],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "gateway", "version": "0"},
            }
        case "tools/list":
            result = {"tools": [ECHO]}
        case "tools/call":
            result = {"content": [{"type": "text", "text": message["params"]["arguments"]["text"]}]}
        case _ if "id" in message:
            error = {"code": -32601, "message": "Method not found"}
            return {"jsonrpc": "2.0", "id": message["id"], "error": error}
        case _:
            return {}
    return {"jsonrpc": "2.0", "id": message["id"], "result": result}


@dataclass
class Claude:
    home: Path
    workspace: Path
    model: ModelAPI
    env: dict[str, str]
    running: AsyncExitStack

    def launch(self, **options):
        """`options` are fields of the agent's settings or of the launch."""
        own = {key: options.pop(key) for key in AgentSettings.model_fields if key in options}
        settings = AgentSettings(**{"backend": "claude", "workspace": self.workspace} | own)
        return Launch(agent=settings, env=self.env, **options)

    async def spawn(self, **options):
        agent = WithEchoTool(BACKEND, self.launch(**options), self.model)
        return await self.running.enter_async_context(agent)

    async def start(self, **options):
        agent = await self.spawn(**options)
        await agent.next(Ready)
        return agent

    def configure(self, **settings):
        """Write the user's own settings file."""
        (self.home / ".claude").mkdir(exist_ok=True)
        (self.home / ".claude" / "settings.json").write_text(json.dumps(settings))

    def results(self, cue):
        """What the model was told of each tool call in a script."""
        return [result for call in self.model.calls_for(cue)[1:] for result in call.tool_results]
