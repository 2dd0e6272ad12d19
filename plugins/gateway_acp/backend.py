"""The backend as the gateway sees it. Every command imports this, so the rest is imported late."""

from collections.abc import Sequence
from typing import Any

from gateway.api import Backend, Capability, Codec, Finding, Invocation, Launch, Needs, Program
from gateway_acp import presets
from gateway_acp.settings import AcpSettings


class AcpBackend(Backend):
    name = "acp"
    settings = AcpSettings
    #: What the protocol allows. The codec tells the chat when an agent turns out to lack one.
    capabilities = frozenset(Capability) - {
        Capability.STEER,
        Capability.STOP_TASK,
        Capability.TOOLS_INLINE,
    }
    admin_commands = frozenset(
        {"add-dir", "config", "extensions", "hooks", "login", "logout", "mcp", "mode"}
        | {"permissions", "plugin", "plugins", "settings", "yolo"}
    )
    model_variables = frozenset({"ANTHROPIC_*", "GEMINI_*", "OPENAI_*", "OPENCODE_*"})

    async def command(self, launch: Launch) -> Invocation:
        return Invocation(await presets.command(launch), await presets.environment(launch))

    def codec(self, launch: Launch) -> Codec:
        from gateway_acp.codec import AcpCodec

        return AcpCodec.for_launch(launch)

    def restore(self, snapshot: dict[str, Any]) -> Codec:
        from gateway_acp.codec import AcpCodec

        return AcpCodec.restore(snapshot)

    def holds_tools(self, launch: Launch) -> bool:
        """The protocol leaves it to each agent what it asks about."""
        return presets.preset_of(launch) is not None

    async def needs(self, launch: Launch) -> Needs:
        """Which model it uses is its own affair, so `confine.network` has to name that."""
        agent, preset = launch.agent, presets.preset_of(launch)
        login = agent.login_command if isinstance(agent, AcpSettings) else None
        commands = (agent.command or (preset and preset.command), login)
        return Needs(programs=[words[0] for words in commands if words])

    async def login_command(self, launch: Launch) -> Invocation:
        return Invocation(await presets.login_command(launch))

    async def program(self, launch: Launch) -> Program | None:
        return await presets.program(launch)

    async def variables(self, launch: Launch) -> Sequence[str]:
        preset = presets.preset_of(launch)
        return [f"{preset.command[0].upper()}_*"] if preset else []

    async def check(self, launch: Launch) -> Sequence[Finding]:
        from gateway_acp import checks

        return await checks.check(launch)
