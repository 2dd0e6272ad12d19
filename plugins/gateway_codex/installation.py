"""Where Codex and its files are, and how it is updated."""

import logging
from pathlib import Path

from gateway.api import Conversation, Executable, Launch, Program, previews
from gateway_codex import thread_index

log = logging.getLogger(__name__)

SIGN_IN = "Run `codex login` on the gateway's machine, as the user that runs the gateway."
_PACKAGE = "@openai/codex"
_LISTING_TIMEOUT = 30.0

CODEX = Executable(
    command=("codex",),
    install=f"Run `npm install --global {_PACKAGE}`, or set the agent's `command` to where it is.",
)


def home(launch: Launch) -> Path:
    """The folder with Codex's login, settings and conversations."""
    return Executable.home(launch, "CODEX_HOME", ".codex")


async def conversations(launch: Launch) -> list[Conversation]:
    folders = str(home(launch)), str(launch.agent.workspace)
    try:
        found = await launch.workspace.run_function(
            thread_index.newest, *folders, timeout=_LISTING_TIMEOUT
        )
    except OSError as error:
        log.warning("cannot list Codex's conversations in %s: %s", folders[0], error)
        return []
    return [Conversation(thread, previews.one_line(title), time) for thread, title, time in found]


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
