"""What the protocol leaves open, for the agents that are known by name."""

import json
import secrets
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gateway.api import MCP_SERVER, Executable, Launch, LaunchError, Program
from gateway_acp.settings import AcpSettings

#: A call to one of the gateway's tools may wait for a person.
_TOOL_TIMEOUT_MS = 7 * 86_400_000


@dataclass(frozen=True, kw_only=True)
class Preset:
    command: tuple[str, ...]
    package: str  #: Its name on npm.
    sign_in: str  #: What to do, where `{}` stands before the command.
    environment: Callable[[Launch], Awaitable[dict[str, str]]]
    updater: tuple[str, ...] = ()  #: The arguments with which the program updates itself.
    #: Commands that it takes without listing them.
    unlisted_commands: tuple[str, ...] = ()
    #: The commands that it lists and comes with. Any other is taken to be the user's own.
    builtin_commands: tuple[str, ...] = ()
    #: The title of a request to run a command is that very command.
    titles_are_commands: bool = False
    #: Whether each request to run a command names its folder.
    names_folders: Callable[[Launch], bool] = lambda _: False


async def _opencode_environment(launch: Launch) -> dict[str, str]:
    """By itself opencode asks about next to nothing, and ends the turn when it is denied."""
    config, own_rules = (_object(launch, f"OPENCODE_{n}") for n in ("CONFIG_CONTENT", "PERMISSION"))
    wanted = {"continue_loop_on_deny": True, "mcp_timeout": _TOOL_TIMEOUT_MS}
    config["experimental"] = wanted | config.get("experimental", {})
    if _loads_opencode_plugin(launch):
        config["plugin"] = [*config.get("plugin", ()), await _opencode_plugin(launch)]
    # The last rule that matches wins. A tool of an MCP server is named SERVER_TOOL.
    rules: dict[str, object] = dict.fromkeys(
        ("bash", "edit", "webfetch", "websearch", "*_*"), "ask"
    )
    rules[f"{MCP_SERVER}_*"] = "allow"
    # opencode does not pass on a sub-agent's requests for permission, so the turn would hang.
    rules["task"] = "deny"
    if hidden := dict.fromkeys(_protected_patterns(launch), "deny"):
        rules["read"] = hidden
    rules = {tool: rule for tool, rule in rules.items() if tool not in own_rules} | own_rules
    return {
        "OPENCODE_CONFIG_CONTENT": json.dumps(config),
        "OPENCODE_PERMISSION": json.dumps(rules),
        # opencode listens on a port, where anybody on the machine could otherwise drive it.
        "OPENCODE_SERVER_PASSWORD": launch.env.get("OPENCODE_SERVER_PASSWORD")
        or secrets.token_urlsafe(24),
    }


async def _gemini_environment(launch: Launch) -> dict[str, str]:
    """In a folder that it does not trust, Gemini CLI leaves out every MCP server without a word."""
    return {"GEMINI_CLI_TRUST_WORKSPACE": launch.env.get("GEMINI_CLI_TRUST_WORKSPACE", "true")}


async def _opencode_plugin(launch: Launch) -> str:
    if not (package := await Executable.package(launch, __package__)):
        raise LaunchError("The gateway on its machine lacks the ACP plugin. Install it again.")
    return (package / "static" / "opencode_plugin.js").as_uri()


def _loads_opencode_plugin(launch: Launch) -> bool:
    return "bash" not in _object(launch, "OPENCODE_PERMISSION")


def _protected_patterns(launch: Launch) -> Iterator[str]:
    """opencode asks about files outside the workspace only. Its patterns start at the git root."""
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
        sign_in="Run `{}opencode auth login` as the user that runs it.",
        environment=_opencode_environment,
        updater=("upgrade",),
        names_folders=_loads_opencode_plugin,
        unlisted_commands=("compact",),
        builtin_commands=("customize-opencode", "init", "review"),
    ),
    "gemini": Preset(
        command=("gemini", "--acp"),
        package="@google/gemini-cli",
        sign_in="Sign in with `{}gemini` as the user that runs it, or set GEMINI_API_KEY in `env`.",
        environment=_gemini_environment,
        titles_are_commands=True,
    ),
}


def preset_of(launch: Launch) -> Preset | None:
    agent = launch.agent
    if isinstance(agent, AcpSettings) and agent.preset:
        return PRESETS[agent.preset]
    return PRESETS.get(Path(agent.command[0]).name) if agent.command else None


async def command(launch: Launch) -> list[str]:
    """The whole command line, its first word a full path."""
    preset = preset_of(launch)
    if not (words := launch.agent.command or (preset and preset.command)):
        raise LaunchError("The agent needs a `command` or a `preset`.")
    install = f"Run `npm install --global {preset.package}`" if preset else "Install it"
    return await Executable(command=words, install=f"{install}, or correct `command`.").find(launch)


def sign_in(launch: Launch) -> str:
    """How to sign in at a terminal. A confined agent has a home of its own."""
    if preset := preset_of(launch):
        return preset.sign_in.format("gateway shell " if launch.agent.confine else "")
    where = " in `gateway shell`," if launch.agent.confine else ""
    return f"Sign in to the agent{where} as the user that runs it."


async def login_command(launch: Launch) -> list[str]:
    """No preset has one: opencode's begins with a menu, and Gemini CLI signs in within its UI."""
    agent, preset = launch.agent, preset_of(launch)
    if not (isinstance(agent, AcpSettings) and agent.login_command):
        advice = f" {sign_in(launch)}" if preset or agent.confine else ""
        raise LaunchError(f"Its table in the config names no `login_command`.{advice}")
    program, *arguments = agent.login_command
    if not (path := await launch.workspace.which(program)):
        raise LaunchError(f"Cannot find the program `{program}`. Correct its `login_command`.")
    return [path, *arguments]


async def environment(launch: Launch) -> dict[str, str]:
    """The variables that the agent gets on top of its own."""
    return await preset.environment(launch) if (preset := preset_of(launch)) else {}


async def program(launch: Launch) -> Program | None:
    """Only a known program that is started directly. A wrapper's version would not be its own."""
    preset, path = preset_of(launch), (await command(launch))[0]
    if not preset or Path(path).name != preset.command[0]:
        return None
    [real_path] = await launch.workspace.resolve(path)
    above, from_npm, _ = str(real_path).partition(f"/node_modules/{preset.package}/")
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
