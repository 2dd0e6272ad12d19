"""Where Claude Code and its files are."""

import importlib.util
import os
import shutil
from pathlib import Path

from gateway.api import Launch, LaunchError

INSTALL = (
    "Install Claude Code, or run `pip install claude-agent-sdk` in the gateway's environment, "
    "or set the agent's `command` to where it is."
)
SIGN_IN = (
    "Run `claude auth login` on the gateway's machine, as the user that runs the gateway, "
    "or set `ANTHROPIC_API_KEY` in the agent's `env`."
)


def program(launch: Launch) -> list[str]:
    """The words that start Claude Code, the first of them a full path."""
    name, *arguments = launch.agent.command or ("claude",)
    found = _find(name, launch) or (_bundled() if name == "claude" else None)
    if found is None:
        raise LaunchError(f"Cannot find the program `{name}`. {INSTALL}")
    return [found, *arguments]


def config_dir(launch: Launch) -> Path:
    """The folder with Claude Code's login, settings and transcripts."""
    if chosen := launch.env.get("CLAUDE_CONFIG_DIR"):
        return launch.agent.workspace / chosen
    return _home(launch) / ".claude"


def _home(launch: Launch) -> Path:
    return Path(launch.env.get("HOME") or Path.home())


def _find(name: str, launch: Launch) -> str | None:
    if name.startswith("~/"):
        return shutil.which(str(_home(launch) / name[2:]))
    if os.sep in name:
        return shutil.which(str(launch.agent.workspace / name))
    return shutil.which(name, path=launch.env.get("PATH", os.defpath))


def _bundled() -> str | None:
    """The binary inside claude-agent-sdk. Importing that package would take over a second."""
    spec = importlib.util.find_spec("claude_agent_sdk")
    if spec is None or spec.origin is None:
        return None
    return shutil.which("claude", path=Path(spec.origin).parent / "_bundled")
