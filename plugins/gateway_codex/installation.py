"""Where Codex and its files are, and how it is updated."""

from pathlib import Path

from gateway.api import Executable, Launch, Program

SIGN_IN = "Run `codex login` on the gateway's machine, as the user that runs the gateway."
_PACKAGE = "@openai/codex"

CODEX = Executable(
    command=("codex",),
    install=f"Run `npm install --global {_PACKAGE}`, or set the agent's `command` to where it is.",
)


def home(launch: Launch) -> Path:
    """The folder with Codex's login, settings and conversations."""
    return Executable.home(launch, "CODEX_HOME", ".codex")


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
