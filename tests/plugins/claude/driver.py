"""Runs the real Claude Code through the codec, as the gateway would."""

import asyncio
import contextlib
import json
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import psutil

from gateway.api import (
    AgentEvent,
    AgentRequest,
    AgentSettings,
    Launch,
    McpReply,
    McpRequest,
    Prompt,
    PromptsDropped,
    Ready,
    TurnEnded,
    TurnStarted,
    Write,
)
from gateway.testing.model_api import ModelAPI, Tool
from gateway_claude.backend import ClaudeBackend

E = TypeVar("E")

BACKEND = ClaudeBackend()
DEADLINE = 30
ECHO = {"name": "echo", "description": "Echo.", "inputSchema": {"type": "object"}}


def bash(command: str, **arguments: object) -> Tool:
    return Tool("Bash", {"command": command, **arguments})


class Agent:
    """One process. Its codec is rebuilt from a snapshot for every line and every request."""

    def __init__(self, launch: Launch, process: asyncio.subprocess.Process) -> None:
        self.process = process
        self.events: list[AgentEvent] = []
        self._news = asyncio.Event()
        self._taken: set[int] = set()
        self._codec = BACKEND.codec(launch)
        self._apply(self._codec.start())
        self._reader = asyncio.create_task(self._read())

    def send(self, request: AgentRequest) -> None:
        self._apply(self._codec.encode(request))

    def say(self, text: str, **options: Any) -> str:
        prompt = Prompt(str(uuid.uuid4()), text, **options)
        self.send(prompt)
        return prompt.id

    async def turn(self, text: str, **options: Any) -> TurnEnded:
        prompt = self.say(text, **options)
        return await self.next(TurnEnded, lambda ended: prompt in ended.prompts)

    async def next(self, kind: type[E], where: Callable[[E], object] = lambda _: True) -> E:
        """The earliest such event that has not been returned before."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(DEADLINE):
                while True:
                    for index, event in enumerate(self.events):
                        if index not in self._taken and isinstance(event, kind) and where(event):
                            self._taken.add(index)
                            return event
                    if self._reader.done():
                        break
                    self._news.clear()
                    await self._news.wait()
        raise AssertionError(f"no such {kind.__name__} in:\n" + "\n".join(map(str, self.events)))

    def all(self, kind: type[E]) -> list[E]:
        return [event for event in self.events if isinstance(event, kind)]

    async def stop(self, *, kill: bool = False) -> None:
        """End the process and whatever it started."""
        if self.process.returncode is None:
            with contextlib.suppress(psutil.NoSuchProcess, ProcessLookupError):
                for child in psutil.Process(self.process.pid).children(recursive=True):
                    with contextlib.suppress(psutil.NoSuchProcess):
                        child.kill()
                (self.process.kill if kill else self.process.terminate)()
        async with asyncio.timeout(DEADLINE):
            await self.process.wait()
            await self._reader

    def check_turns(self) -> None:
        """What the contract promises of turns, whatever the test did."""
        joined: list[str] | None = None
        settled: list[str] = []
        for event in self.events:
            if isinstance(event, TurnStarted):
                joined = [*(joined or ()), *event.prompts]
            elif isinstance(event, TurnEnded):
                assert list(event.prompts) == joined
                joined = None
            if isinstance(event, TurnEnded | PromptsDropped):
                settled += event.prompts
        assert len(settled) == len(set(settled))

    async def _read(self) -> None:
        try:
            while line := await self.process.stdout.readline():
                self._apply(self._codec.decode(line.rstrip(b"\n")))
        finally:
            self._news.set()

    def _apply(self, output: Iterable[AgentEvent | Write]) -> None:
        output = list(output)
        self._codec = BACKEND.restore(json.loads(json.dumps(self._codec.snapshot())))
        for item in output:
            if isinstance(item, Write):
                self.process.stdin.write(item.line + b"\n")
            else:
                self.events.append(item)
        for item in output:
            if isinstance(item, McpRequest):
                self.send(McpReply(item.id, _serve(item.message)))
        self._news.set()


def _serve(message: dict[str, Any]) -> dict[str, Any]:
    """An MCP server with one tool."""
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
    """An installation with a home and a workspace of its own."""

    home: Path
    workspace: Path
    model: ModelAPI
    env: dict[str, str]
    agents: list[Agent] = field(default_factory=list)

    def launch(self, **options: Any) -> Launch:
        """`options` are fields of the agent's settings or of the launch."""
        own = {key: options.pop(key) for key in AgentSettings.model_fields if key in options}
        settings = AgentSettings(**{"backend": "claude", "workspace": self.workspace} | own)
        return Launch(agent=settings, env=self.env, **options)

    async def spawn(self, **options: Any) -> Agent:
        launch = self.launch(**options)
        invocation = BACKEND.command(launch)
        process = await asyncio.create_subprocess_exec(
            *invocation.argv,
            cwd=launch.agent.workspace,
            env={**launch.env, **invocation.env},
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            limit=2**24,
        )
        self.agents.append(agent := Agent(launch, process))
        return agent

    async def start(self, **options: Any) -> Agent:
        agent = await self.spawn(**options)
        await agent.next(Ready)
        return agent

    def results(self, cue: str) -> list[str]:
        """What the model was told of each tool call in a script."""
        return [result for call in self.model.calls_for(cue)[1:] for result in call.tool_results]
