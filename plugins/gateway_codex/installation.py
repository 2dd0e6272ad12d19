"""Where Codex and its files are, and how it is updated."""

import os
import shutil
from pathlib import Path

from gateway.api import Launch, LaunchError, Program

_PACKAGE = "@openai/codex"
INSTALL = f"Run `npm install --global {_PACKAGE}`, or set the agent's `command` to where it is."
SIGN_IN = "Run `codex login` on the gateway's machine, as the user that runs the gateway."


def command(launch: Launch) -> list[str]:
    """The words that start Codex, the first of them a full path."""
    name, *arguments = launch.agent.command or ("codex",)
    if name.startswith("~/"):
        name = str(_user_home(launch) / name[2:])
    elif os.sep in name:
        name = str(launch.agent.workspace / name)
    if not (found := shutil.which(name, path=launch.env.get("PATH", os.defpath))):
        raise LaunchError(f"Cannot find the program `{name}`. {INSTALL}")
    return [found, *arguments]


def home(launch: Launch) -> Path:
    """The folder with Codex's login, settings and conversations."""
    if chosen := launch.env.get("CODEX_HOME"):
        return launch.agent.workspace / chosen
    return _user_home(launch) / ".codex"


def program(launch: Launch) -> Program:
    codex = command(launch)
    from_npm = f"/node_modules/{_PACKAGE}/" in os.path.realpath(codex[0])
    return Program(
        name="codex",
        version=[*codex, "--version"],
        version_prefix="codex-cli ",
        latest=["npm", "view", _PACKAGE, "version"] if from_npm else None,
        update=[*codex, "update"],
    )


def _user_home(launch: Launch) -> Path:
    return Path(launch.env.get("HOME") or Path.home())
