"""What the protocol leaves open, for the agents that are known by name."""

import json
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gateway.api import Launch, LaunchError, Program
from gateway_acp.settings import AcpSettings

#: A call to one of the gateway's tools may wait for a person.
_TOOL_MILLISECONDS = 7 * 86_400_000
_OPENCODE_PLUGIN = Path(__file__).parent / "static" / "opencode_plugin.js"


@dataclass(frozen=True, kw_only=True)
class Preset:
    command: tuple[str, ...]
    package: str  #: Its name on npm.
    sign_in: str
    environment: Callable[[Launch], dict[str, str]]
    updater: tuple[str, ...] = ()  #: The arguments with which the program updates itself.
    #: Commands that it takes without listing them.
    unlisted: tuple[str, ...] = ()
    #: The title of a request to run a command is that very command.
    titles_are_commands: bool = False


def _opencode_environment(launch: Launch) -> dict[str, str]:
    """By itself opencode asks about next to nothing, and ends the turn when it is denied."""
    config, own_rules = (_object(launch, f"OPENCODE_{n}") for n in ("CONFIG_CONTENT", "PERMISSION"))
    wanted = {"continue_loop_on_deny": True, "mcp_timeout": _TOOL_MILLISECONDS}
    config["experimental"] = wanted | config.get("experimental", {})
    if "bash" not in own_rules:
        config["plugin"] = [*config.get("plugin", ()), _OPENCODE_PLUGIN.as_uri()]
    # The last rule that matches wins. A tool of an MCP server is named SERVER_TOOL.
    rules: dict[str, object] = dict.fromkeys(
        ("bash", "edit", "webfetch", "websearch", "*_*"), "ask"
    )
    rules["gateway_*"] = "allow"
    # It does not pass on a sub-agent's requests for permission, so the turn would wait for ever.
    rules["task"] = "deny"
    if hidden := dict.fromkeys(_protected_patterns(launch), "deny"):
        rules["read"] = hidden
    rules = {tool: rule for tool, rule in rules.items() if tool not in own_rules} | own_rules
    return {
        "OPENCODE_CONFIG_CONTENT": json.dumps(config),
        "OPENCODE_PERMISSION": json.dumps(rules),
        # It also listens on a port, where anybody on the machine could otherwise drive it.
        "OPENCODE_SERVER_PASSWORD": launch.env.get("OPENCODE_SERVER_PASSWORD")
        or secrets.token_urlsafe(24),
    }


def _protected_patterns(launch: Launch) -> Iterator[str]:
    """It asks about files outside the workspace only. Its patterns start at the git root."""
    for path in launch.protected:
        if path.is_relative_to(launch.agent.workspace):
            inside = path.relative_to(launch.agent.workspace)
            yield from (f"{inside}", f"{inside}/*", f"*/{inside}", f"*/{inside}/*")


def _object(launch: Launch, variable: str) -> dict[str, Any]:
    try:
        return dict(json.loads(launch.env.get(variable) or "{}"))
    except (TypeError, ValueError):
        raise LaunchError(f"{variable} must hold a plain JSON object.") from None


PRESETS = {
    "opencode": Preset(
        command=("opencode", "acp"),
        package="opencode-ai",
        sign_in="Run `opencode auth login` as the user that runs the gateway.",
        environment=_opencode_environment,
        updater=("upgrade",),
        unlisted=("compact",),
    ),
    "gemini": Preset(
        command=("gemini", "--acp"),
        package="@google/gemini-cli",
        sign_in="Sign in with `gemini` as the gateway's user, or set GEMINI_API_KEY in `env`.",
        # In a folder that it does not trust, it leaves out every MCP server without a word.
        environment=lambda launch: {
            "GEMINI_CLI_TRUST_WORKSPACE": launch.env.get("GEMINI_CLI_TRUST_WORKSPACE", "true")
        },
        titles_are_commands=True,
    ),
}


def preset_of(launch: Launch) -> Preset | None:
    agent = launch.agent
    if isinstance(agent, AcpSettings) and agent.preset:
        return PRESETS[agent.preset]
    return PRESETS.get(Path(agent.command[0]).name) if agent.command else None


def command(launch: Launch) -> list[str]:
    """The whole command line, its first word a full path."""
    preset = preset_of(launch)
    if not (words := launch.agent.command or (preset and preset.command)):
        raise LaunchError("The agent needs a `command` or a `preset`.")
    name, *arguments = words
    if name.startswith("~/"):
        name = str(Path(launch.env.get("HOME") or Path.home(), name[2:]))
    elif os.sep in name:
        name = str(launch.agent.workspace / name)
    if not (found := shutil.which(name, path=launch.env.get("PATH", os.defpath))):
        install = f"Run `npm install --global {preset.package}`" if preset else "Install it"
        raise LaunchError(f"Cannot find the program `{name}`. {install}, or correct `command`.")
    return [found, *arguments]


def program(launch: Launch) -> Program | None:
    """Only a known program that is started directly. A wrapper's version would not be its own."""
    preset, path = preset_of(launch), command(launch)[0]
    if not preset or Path(path).name != preset.command[0]:
        return None
    above, from_npm, _ = os.path.realpath(path).partition(f"/node_modules/{preset.package}/")
    update = None
    if preset.updater:
        update = [path, *preset.updater]
    elif from_npm and Path(above).name == "lib":  # The layout of a global installation.
        prefix = f"--prefix={Path(above).parent}"
        update = ["npm", "install", "--global", prefix, f"{preset.package}@latest"]
    return Program(
        name=preset.command[0],
        version=[path, "--version"],
        latest=["npm", "view", preset.package, "version"] if from_npm else None,
        update=update,
    )
