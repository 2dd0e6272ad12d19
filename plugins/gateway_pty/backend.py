"""The backend as the gateway sees it."""

from collections.abc import Sequence
from typing import Any

from gateway.api import Backend, Capability, Codec, Finding, Invocation, Launch, LaunchError
from gateway_pty.codec import PtyCodec
from gateway_pty.settings import PtySettings


class PtyBackend(Backend):
    name = "pty"
    capabilities = frozenset({Capability.STEER})
    settings = PtySettings

    async def command(self, launch: Launch) -> Invocation:
        if launch.agent.permissions == "plan":
            raise LaunchError("a terminal program cannot be held to plan mode. Use /mode ask.")
        return Invocation(_settings(launch).command, terminal=True)

    def codec(self, launch: Launch) -> Codec:
        settings = _settings(launch)
        return PtyCodec.fresh(settings.settle, settings.answer_within)

    def restore(self, snapshot: dict[str, Any]) -> Codec:
        return PtyCodec.restore(snapshot)

    async def check(self, launch: Launch) -> Sequence[Finding]:
        program = _settings(launch).command[0]
        # The host starts the command as it is written, so ~ is not the home folder.
        wanted = str(launch.agent.workspace / program) if "/" in program else program
        if found := await launch.workspace.which(wanted):
            return [Finding("ok", f"{found} runs in a terminal, and asks no approval in the chat")]
        return [Finding("error", f"{program} was not found", "Install it, or correct `command`.")]


def _settings(launch: Launch) -> PtySettings:
    assert isinstance(launch.agent, PtySettings)
    return launch.agent
