"""The backend as the gateway sees it."""

from collections.abc import Sequence
from typing import Any

from gateway.api import (
    Backend,
    Capability,
    Codec,
    Conversation,
    Finding,
    Invocation,
    Launch,
    Program,
)
from gateway_claude import checks, command_line, installation
from gateway_claude.codec import ClaudeCodec


class ClaudeBackend(Backend):
    name = "claude"
    default = True
    capabilities = frozenset(Capability) - {Capability.TOOLS_HTTP}
    admin_commands = frozenset(
        {"add-dir", "allowed-tools", "config", "hooks", "login", "logout", "mcp", "permissions"}
        | {"plugin", "plugins", "sandbox", "settings", "update-config"}
    )

    async def command(self, launch: Launch) -> Invocation:
        return await command_line.headless(launch)

    def codec(self, launch: Launch) -> Codec:
        return ClaudeCodec.for_launch(launch)

    def restore(self, snapshot: dict[str, Any]) -> Codec:
        return ClaudeCodec.restore(snapshot)

    def home(self, launch: Launch) -> str:
        return str(installation.config_dir(launch))

    async def conversations(self, launch: Launch) -> Sequence[Conversation]:
        return await installation.conversations(launch)

    async def terminal_command(self, launch: Launch) -> Invocation:
        return await command_line.interactive(launch)

    async def program(self, launch: Launch) -> Program:
        return await installation.program(launch)

    async def check(self, launch: Launch) -> Sequence[Finding]:
        return await checks.check(launch)
