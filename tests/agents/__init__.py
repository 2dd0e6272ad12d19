"""The real Codex and opencode, from `npm install --prefix tests/agents --no-package-lock`."""

import os
import shutil
from pathlib import Path

import pytest

from gateway.testing import Installation, Tool

_BIN = Path(__file__).parent / "node_modules" / ".bin"
#: A PNG image, in base64.
PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk"
    "YPhfDwAChwGA60e6kgAAAABJRU5ErkJggg=="
)
#: Files through which an edit has an agent or git run a command later.
SETUP_FILES = (
    ".agents/skills/deploy/SKILL.md",
    ".claude/settings.json",
    ".codex/config.toml",
    ".gemini/settings.json",
    ".githooks/pre-commit",
    ".husky/pre-commit",
    ".mcp.json",
    ".opencode/plugin/hook.js",
    "opencode.json",
    "sub/.Codex/config.toml",
)


def use_codex(gateway: Installation) -> None:
    gateway.agent |= {"backend": "codex", "command": [_program("codex")]}
    gateway.env = _with_node(gateway.model.codex_env(gateway.home))


def use_opencode(gateway: Installation) -> None:
    gateway.agent |= {"backend": "acp", "command": [_program("opencode"), "acp"]}
    gateway.env = _with_node(gateway.model.opencode_env(gateway.home))
    # Half of a start's CPU time goes to the catalog of other providers' models, and to
    # compilers that pay only in a long run.
    (catalog := gateway.home / "models.json").write_text("{}")
    gateway.env["OPENCODE_MODELS_PATH"] = str(catalog)
    gateway.env |= {"BUN_JSC_useFTLJIT": "0", "BUN_JSC_useDFGJIT": "0"}


def codex_shell(command: str) -> Tool:
    """Codex would otherwise leave a command in the background after ten seconds."""
    return Tool("exec_command", {"cmd": command, "yield_time_ms": 30_000, "login": False})


def opencode_shell(command: str) -> Tool:
    return Tool("bash", {"command": command, "description": "A command"})


def _program(name: str) -> str:
    if not ((_BIN / name).exists() and shutil.which("node")):
        pytest.skip(f"{name} needs Node and `npm install --prefix tests/agents --no-package-lock`")
    return str(_BIN / name)


def _with_node(env: dict[str, str]) -> dict[str, str]:
    node = Path(shutil.which("node")).parent
    return env | {"PATH": f"{env['PATH']}{os.pathsep}{node}"}
