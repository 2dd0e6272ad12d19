"""The backend as the gateway sees it."""

from collections.abc import Sequence
from typing import Any

from gateway.api import (
    Backend,
    Capability,
    Codec,
    Conversation,
    Executable,
    Finding,
    Invocation,
    Launch,
    Needs,
    Program,
)
from gateway_claude import checks, command_line, installation, transcripts
from gateway_claude.codec import ClaudeCodec


class ClaudeBackend(Backend):
    name = "claude"
    default = True
    auto_mode = True
    capabilities = frozenset(Capability) - {Capability.TOOLS_HTTP}
    own_tools_optional = True
    admin_commands = frozenset(
        {"add-dir", "allowed-tools", "config", "hooks", "login", "logout", "mcp", "permissions"}
        | {"plugin", "plugins", "sandbox", "settings", "update-config"}
    )
    known_commands = frozenset({"context", "effort"})
    session_variables = frozenset(
        {"CLAUDE_EFFORT", "CLAUDE_ENV_FILE", "CLAUDE_PID", "CLAUDE_PLUGIN_*", "CLAUDE_PROJECT_DIR"}
        | {"CLAUDE_AGENT_SDK_VERSION", "CLAUDE_CODE_*SESSION_ID*", "CLAUDE_CODE_SESSION_*"}
        | {"CLAUDE_CODE_CHILD_*", "CLAUDE_CODE_MESSAGING_*", "CLAUDE_CODE_STARTER_*"}
        | {"CLAUDE_CODE_ENTRYPOINT", "CLAUDE_CODE_EXECPATH", "CLAUDE_CODE_SSE_PORT"}
        | {"CLAUDE_CODE_PERSONS_*", "CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS"}
    )
    model_variables = frozenset({"ANTHROPIC_*", "CLAUDE_CODE_*", "DISABLE_*"})
    batched_lines = (
        '{"type":"stream_event"',
        '{"type":"assistant"',
        '{"type":"command_lifecycle"',
        '{"type":"system","subtype":"init"',
        '{"type":"system","subtype":"status"',
        '{"type":"system","subtype":"session_state_changed"',
    )

    async def command(self, launch: Launch) -> Invocation:
        return await command_line.headless(launch)

    def codec(self, launch: Launch) -> Codec:
        return ClaudeCodec.for_launch(launch)

    def restore(self, snapshot: dict[str, Any]) -> Codec:
        return ClaudeCodec.restore(snapshot)

    def holds_tools(self, launch: Launch) -> bool:
        return True

    async def needs(self, launch: Launch) -> Needs:
        return await installation.needs(launch)

    def home(self, launch: Launch) -> str:
        return str(installation.config_dir(launch))

    async def conversations(self, launch: Launch) -> Sequence[Conversation]:
        return await Executable.conversations(launch, transcripts.newest, self.home(launch))

    async def terminal_command(self, launch: Launch) -> Invocation:
        return await command_line.interactive(launch)

    async def login_command(self, launch: Launch) -> Invocation:
        claude = await installation.CLAUDE.find(launch)
        # A browser on the agent's machine would be of no use to the person in the chat.
        return Invocation([*claude, "auth", "login"], {"BROWSER": "true"})

    async def program(self, launch: Launch) -> Program:
        return await installation.program(launch)

    async def check(self, launch: Launch) -> Sequence[Finding]:
        return await checks.check(launch)
