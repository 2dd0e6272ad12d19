"""The handshake: what the agent can do, how its conversation is opened, and what it is sent."""

from dataclasses import dataclass, field
from typing import Self

from gateway.api import (
    MCP_SERVER,
    CodecState,
    ContextLost,
    Notice,
    Prompt,
    Skill,
    Write,
    jsonrpc,
    stored,
)
from gateway_acp import wire
from gateway_acp.wire import Json, Output

METHODS = ("session/new", "session/resume", "session/load", "session/fork")


def initialize(token: str) -> Write:
    """The tools' token is needed when the answer comes, and no snapshot may hold it meanwhile.

    So it travels in the id of each request of the handshake, which the answer repeats.
    """
    return jsonrpc.request(
        "initialize",
        token,
        protocolVersion=wire.VERSION,
        clientInfo={"name": "coding-agent-gateway", "version": "1"},
        # No files or terminals are offered: the agent has the same ones as the gateway.
        clientCapabilities={"elicitation": {"form": {}, "url": {}}},
    )


@dataclass(frozen=True)
class Capabilities:
    resumes_by: str | None
    forks: bool
    images: bool
    http_tools: bool
    system_prompt: bool

    @classmethod
    def of(cls, result: Json) -> Self:
        if result["protocolVersion"] != wire.VERSION:
            raise ValueError("another version of the protocol")
        offered = result.get("agentCapabilities") or {}
        session = {
            k for k, v in (offered.get("sessionCapabilities") or {}).items() if v is not None
        }
        loading = "session/load" if offered.get("loadSession") else None
        return cls(
            resumes_by="session/resume" if "resume" in session else loading,
            forks="fork" in session,
            images=bool((offered.get("promptCapabilities") or {}).get("image")),
            http_tools=bool((offered.get("mcpCapabilities") or {}).get("http")),
            system_prompt="systemPrompt" in session,
        )

    def lacking(self) -> list[str]:
        wanted = {
            "resume a conversation": self.resumes_by,
            "fork": self.forks,
            "see images": self.images,
            "use the gateway's tools": self.http_tools,
        }
        return [what for what, able in wanted.items() if not able]


@stored(
    "workspace resume_id fork tools_url instructions images commands method system_prompt"
    " builtin_commands",
    instructions_sent="instructing",
    unlisted_commands="unlisted",
)
@dataclass
class Handshake(CodecState):
    workspace: str = "/"
    resume_id: str | None = None
    fork: bool = False
    tools_url: str | None = None
    #: The gateway's instructions that the agent does not have yet.
    instructions: str = ""
    #: The instructions went with the last prompt.
    instructions_sent: bool = False
    images: bool = False  #: The agent takes images.
    #: Names of commands, or None until the agent has listed them.
    commands: list[str] | None = None
    unlisted_commands: list[str] = field(default_factory=list)
    method: str = "session/new"  #: The one that opens the conversation.
    system_prompt: str = ""  #: The instructions, for an agent that takes them on opening.
    builtin_commands: list[str] = field(default_factory=list)

    def open(self, capabilities: Capabilities, token: str) -> Output:
        self.images = capabilities.images
        if not self.resume_id:
            self.method = "session/new"
        elif self.fork and capabilities.forks:
            self.method = "session/fork"
        elif not self.fork and capabilities.resumes_by:
            self.method = capabilities.resumes_by
        else:
            yield ContextLost(f"this agent cannot {'fork' if self.fork else 'resume'}")
            return
        if self.tools_url and not capabilities.http_tools:
            self.tools_url = None
            if not self.resume_id:
                yield Notice("This agent cannot use the gateway's tools, such as sending files.")
        if capabilities.system_prompt:
            self.system_prompt, self.instructions = self.instructions, ""
        yield self.request(token)

    def request(self, token: str) -> Write:
        """The request that opens the conversation."""
        headers = [{"name": "Authorization", "value": f"Bearer {token}"}]
        server = {"type": "http", "name": MCP_SERVER, "url": self.tools_url, "headers": headers}
        system_prompt = {"mode": "append", "content": [wire.text(self.system_prompt)]}
        return jsonrpc.request(
            self.method,
            token,
            sessionId=self.resume_id,
            cwd=self.workspace,
            mcpServers=[server] if self.tools_url else [],
            systemPrompt=system_prompt if self.system_prompt else None,
        )

    def read_commands(self, commands: list[Json]) -> tuple[Skill, ...]:
        """Take the agent's list, and return the user's own."""
        self.commands = [command["name"] for command in commands]
        return tuple(
            Skill(command["name"], command.get("description") or "")
            for command in commands
            if command["name"] not in self.builtin_commands
        )

    def may_have_command(self, command: str) -> bool:
        """Whether a command may be the agent's. Its list can come after the first prompt."""
        return self.commands is None or command in (*self.commands, *self.unlisted_commands)

    def content(self, prompt: Prompt) -> list[Json]:
        """A prompt, with the instructions in front if the agent has no other way to take them."""
        self.instructions_sent = bool(self.instructions) and not prompt.command
        text = prompt.text
        if self.instructions_sent:
            text = f"<instructions>\n{self.instructions}\n</instructions>\n\n{text}"
        elif not prompt.command and text.lstrip().startswith(("/", "$")):
            text = f"Message: {text}"  # Else the agent would take it for a command.
        images = prompt.images if self.images else ()
        return [
            wire.text(text),
            *({"type": "image", "mimeType": i.media_type, "data": i.base64} for i in images),
        ]

    def prompt_answered(self) -> None:
        """The agent has the instructions only once it has answered a prompt that held them."""
        if self.instructions_sent:
            self.instructions, self.instructions_sent = "", False
