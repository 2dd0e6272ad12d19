"""Settings of Claude Code that override the gateway's, mostly without a word."""

import json
from pathlib import Path
from typing import Any

from gateway.api import Finding, Launch
from gateway_claude.installation import config_dir

_MANAGED_FOLDERS = [Path("/etc/claude-code"), Path("/Library/Application Support/ClaudeCode")]
_SETTINGS_LIMIT = 2**22
_ASK_TO_LIFT = "Ask whoever manages Claude Code here to lift that"


async def check(launch: Launch) -> list[Finding]:
    findings = [
        Finding(
            "error",
            f"{file} forbids other MCP servers, so Claude Code will not start with the gateway's.",
            f"{_ASK_TO_LIFT}, or use another backend.",
        )
        for folder in _MANAGED_FOLDERS
        if await _exists(launch, file := folder / "managed-mcp.json")
    ]
    managed = await _managed_files(launch)
    for file in dict.fromkeys([*managed, *_own_files(launch)]):
        settings = await _read(launch, file)
        if file in managed and settings.get("allowManagedPermissionRulesOnly"):
            findings.append(_rules_voided(launch, file))
        match settings.get("permissions"):
            case {"disableBypassPermissionsMode": "disable"}:
                findings.append(_bypass_forbidden(launch, file))
    return findings


def _rules_voided(launch: Launch, file: Path) -> Finding:
    text = (
        f"allowManagedPermissionRulesOnly in {file} voids the gateway's rules: the agent's file "
        "tools are not denied the gateway's secrets and database, and allowed_tools has no effect."
    )
    paths = ", ".join(map(str, launch.protected))
    return Finding("warning", text, f"{_ASK_TO_LIFT}, or to deny Read and Edit of: {paths}")


def _bypass_forbidden(launch: Launch, file: Path) -> Finding:
    text = f"disableBypassPermissionsMode in {file} forbids bypass: in that mode it still asks."
    if launch.agent.permissions != "bypass":
        return Finding("ok", text)
    return Finding("warning", text, "Choose other `permissions`, or have that setting removed.")


async def _managed_files(launch: Launch) -> list[Path]:
    files = [config_dir(launch) / "remote-settings.json"]  # What an organisation's server sent.
    for folder in _MANAGED_FOLDERS:
        files.append(folder / "managed-settings.json")
        if await _exists(launch, drop_ins := folder / "managed-settings.d"):
            files += sorted(file.path for file in await launch.workspace.glob(drop_ins, "*.json"))
    return files


def _own_files(launch: Launch) -> list[Path]:
    project = launch.agent.workspace / ".claude"
    user = config_dir(launch) / "settings.json"
    return [user, project / "settings.json", project / "settings.local.json"]


async def _exists(launch: Launch, path: Path) -> bool:
    try:
        return await launch.workspace.stat(path) is not None
    except PermissionError:  # Claude Code, run by the same user, cannot see it either.
        return False


async def _read(launch: Launch, file: Path) -> dict[str, Any]:
    """Nothing, for a file that is absent or broken."""
    try:
        settings = json.loads(await launch.workspace.read(file, limit=_SETTINGS_LIMIT))
    except (OSError, ValueError):
        return {}
    return settings if isinstance(settings, dict) else {}
