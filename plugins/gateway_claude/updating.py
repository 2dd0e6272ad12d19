"""How Claude Code is detected and updated."""

import shutil
from pathlib import Path

from gateway.api import Launch, Program
from gateway_claude import installation

#: However Claude Code was installed, each of its releases is also published under this name.
_NPM_PACKAGE = "@anthropic-ai/claude-code"


def program(launch: Launch) -> Program:
    claude = installation.program(launch)
    npm = shutil.which("npm", path=launch.env.get("PATH"))
    # The copy inside claude-agent-sdk would not update itself, but install a second one.
    bundled = "claude_agent_sdk" in Path(claude[0]).resolve().parts
    return Program(
        name="claude",
        version=[*claude, "--version"],
        latest=[npm, "view", _NPM_PACKAGE, "version"] if npm else None,
        update=None if bundled else [*claude, "update"],
    )
