"""Where Codex and its files are, and how it is updated."""

from pathlib import Path

from gateway.api import Executable, Launch, Needs, Program

_PACKAGE = "@openai/codex"
#: The model, by key and by subscription, and the sign-in.
_ADDRESSES = ("api.openai.com", "chatgpt.com", "auth.openai.com")
#: With these on, each start tries addresses that a sandbox refuses, and the chat hears of them.
_OFF_WHEN_CONFINED = ("analytics.enabled", "check_for_update_on_startup", "features.plugins")

CODEX = Executable(
    command=("codex",),
    install=f"Run `npm install --global {_PACKAGE}`, or set the agent's `command` to where it is.",
)


def sign_in(*, confined: bool) -> str:
    """No browser could reach the port that a plain `codex login` opens in a sandbox."""
    command = "gateway shell codex login --device-auth" if confined else "codex login"
    return f"Run `{command}` on the agent's machine, as the user that runs the agent."


def home(launch: Launch) -> Path:
    """The folder with Codex's login, settings and conversations."""
    return Executable.home(launch, "CODEX_HOME", ".codex")


async def needs(launch: Launch) -> Needs:
    """A provider in Codex's own config file does not count: a confined Codex writes that file."""
    relay = launch.env.get("OPENAI_BASE_URL")
    return Needs(programs=await CODEX.programs(launch), addresses=[relay] if relay else _ADDRESSES)


async def command(launch: Launch) -> list[str]:
    """The words that start Codex for a conversation."""
    switches = _OFF_WHEN_CONFINED if launch.agent.confine else ()
    return [*await CODEX.find(launch), *(f"--config={key}=false" for key in switches)]


async def program(launch: Launch) -> Program:
    codex = await CODEX.find(launch)
    [real_path] = await launch.workspace.resolve(codex[0])
    from_npm = f"/node_modules/{_PACKAGE}/" in str(real_path)
    return Program(
        name="codex",
        version=[*codex, "--version"],
        version_prefix="codex-cli ",
        latest=["npm", "view", _PACKAGE, "version"] if from_npm else None,
        update=[*codex, "update"],
    )
