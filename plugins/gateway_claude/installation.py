"""Where Claude Code and its files are, and how it is updated."""

from pathlib import Path

from gateway.api import Executable, Launch, Needs, Program

#: However Claude Code was installed, each of its releases is also published under this name.
_NPM_PACKAGE = "@anthropic-ai/claude-code"
#: The model, and where a subscription signs in and renews its token.
_ADDRESSES = ("api.anthropic.com", "platform.claude.com", "console.anthropic.com", "claude.ai")


async def _bundled(launch: Launch) -> str | None:
    """Where claude-agent-sdk has its binary, on the agent's machine."""
    sdk = await Executable.package(launch, "claude_agent_sdk")
    return str(sdk / "_bundled" / "claude") if sdk else None


CLAUDE = Executable(
    command=("claude",),
    install=(
        "Install Claude Code, or run `pip install claude-agent-sdk` in the gateway's environment, "
        "or set the agent's `command` to where it is."
    ),
    fallback=_bundled,
    oldest="2.1.283",  # The oldest seen to work. 2.1.250 rejects --system-prompt-snapshot.
)


def sign_in(typed: str) -> str:
    return (
        f"Run `{typed} auth login` on the agent's machine, as the user that runs the agent, "
        "or set `ANTHROPIC_API_KEY` in the agent's `env`."
    )


def config_dir(launch: Launch) -> Path:
    """The folder with Claude Code's login, settings and transcripts."""
    return Executable.home(launch, "CLAUDE_CONFIG_DIR", ".claude")


async def needs(launch: Launch) -> Needs:
    relay = launch.env.get("ANTHROPIC_BASE_URL")
    return Needs(programs=await CLAUDE.programs(launch), addresses=[relay] if relay else _ADDRESSES)


def environment(launch: Launch) -> dict[str, str]:
    """Root may bypass permissions only in a sandbox, and its telemetry would be refused there."""
    confined = {"IS_SANDBOX": "1", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    return confined if launch.agent.confine else {}


async def program(launch: Launch) -> Program:
    claude = await CLAUDE.find(launch, any_version=True)
    npm = await launch.workspace.which("npm")
    # The copy inside claude-agent-sdk would not update itself, but install a second one.
    [real_path] = await launch.workspace.resolve(claude[0])
    bundled = "claude_agent_sdk" in real_path.parts
    return Program(
        name="claude",
        version=[*claude, "--version"],
        latest=[npm, "view", _NPM_PACKAGE, "version"] if npm else None,
        update=None if bundled else [*claude, "update"],
    )
