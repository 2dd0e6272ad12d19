"""The backend as the gateway sees it. Every command imports this, so the codec is imported late."""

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
from gateway_codex import installation, own_tools, thread_index
from gateway_codex.settings import CodexSettings, check_sandbox


class CodexBackend(Backend):
    name = "codex"
    settings = CodexSettings
    capabilities = frozenset(Capability) - {Capability.COST, Capability.TOOLS_INLINE}
    own_tools_optional = True
    session_variables = frozenset(
        {"CODEX_CI", "CODEX_SESSION_ID", "CODEX_THREAD_ID", "CODEX_VERSION", "CODEX_SANDBOX*"}
        | {"CODEX_INTERNAL_*", "CODEX_MANAGED_*", "CODEX_NETWORK_*", "CODEX_PERMISSION_PROFILE"}
    )
    model_variables = frozenset({"OPENAI_*", "CODEX_API_KEY"})
    batched_lines = ('{"method":"item/agentMessage/delta"',)

    async def command(self, launch: Launch) -> Invocation:
        await check_sandbox(launch)
        codex = await installation.command(launch)
        if not launch.own_tools:
            codex += await own_tools.switched_off(launch, codex)
        return Invocation([*codex, "app-server"])

    def codec(self, launch: Launch) -> Codec:
        from gateway_codex.codec import CodexCodec

        return CodexCodec.for_launch(launch)

    def restore(self, snapshot: dict[str, Any]) -> Codec:
        from gateway_codex.codec import CodexCodec

        return CodexCodec.restore(snapshot)

    def holds_tools(self, launch: Launch) -> bool:
        return launch.agent.permissions != "bypass"

    async def needs(self, launch: Launch) -> Needs:
        return await installation.needs(launch)

    def home(self, launch: Launch) -> str:
        return str(installation.home(launch))

    async def conversations(self, launch: Launch) -> Sequence[Conversation]:
        return await Executable.conversations(launch, thread_index.newest, self.home(launch))

    async def terminal_command(self, launch: Launch) -> Invocation:
        agent, codex = launch.agent, await installation.command(launch)
        # A shared daemon would keep the conversation open after the terminal has closed.
        argv = [*codex, "fork" if launch.fork else "resume", "--no-daemon"]
        if agent.permissions == "bypass":
            argv.append("--dangerously-bypass-approvals-and-sandbox")
        else:
            sandbox = "workspace-write" if agent.permissions == "accept-edits" else "read-only"
            argv += [f"--sandbox={sandbox}", "--ask-for-approval=on-request"]
        if agent.model:
            argv.append(f"--model={agent.model}")
        return Invocation([*argv, "--", launch.resume_id] if launch.resume_id else argv)

    async def login_command(self, launch: Launch) -> Invocation:
        return Invocation([*await installation.CODEX.find(launch), "login", "--device-auth"])

    async def program(self, launch: Launch) -> Program:
        return await installation.program(launch)

    async def variables(self, launch: Launch) -> Sequence[str]:
        from gateway_codex import providers

        return await providers.variables(launch)

    async def check(self, launch: Launch) -> Sequence[Finding]:
        from gateway_codex import checks

        return await checks.check(launch)
