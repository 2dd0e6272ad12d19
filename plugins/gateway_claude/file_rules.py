"""The gateway's rules for files, in the syntax of Claude Code's settings."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from gateway.api import Launch, PermissionRules
from gateway_claude import installation

#: Claude Code asks about `.claude` by itself, but must stay free to work in its worktrees there.
_SETUP_NAMES = [name for name in PermissionRules.SETUP_NAMES if name != ".claude"]
_EDIT_RULE = re.compile(r"\b(?:Edit|Write)\((.+?)\)(?=[\s,]|$)")


async def for_launch(launch: Launch) -> dict[str, list[str]]:
    """`Read` and `Edit` rules stand for all the tools that read and write files.

    Claude Code does not apply "ask" rules to the shell commands that "accept-edits" lets it run.
    """
    workspace = launch.agent.workspace
    protected = (*launch.protected, installation.config_dir(launch) / ".credentials.json")
    named = (workspace, *protected, *launch.readable)
    real = dict(zip(named, await launch.workspace.resolve(*named), strict=True))

    def patterns(*paths: Path, below: str = "") -> Iterator[str]:
        """For each path and all that is in it, with and without its symbolic links."""
        spelt = (os.path.normpath(p) for path in paths for p in (workspace / path, real[path]))
        for spelling in dict.fromkeys(spelt):
            # The syntax is gitignore's, with a second slash in front of an absolute path.
            literal = re.sub(r"[\\*?\[\]]", r"\\\g<0>", spelling.rstrip("/"))
            yield from (f"/{literal}{below}", f"/{literal}{below}/**")

    rules = {
        "allow": [f"Read({pattern})" for pattern in patterns(*launch.readable)],
        "deny": [f"{tool}({path})" for path in patterns(*protected) for tool in ("Read", "Edit")],
    }
    if launch.agent.permissions != "bypass":
        names = _setup_names_to_ask_about(launch.agent.allowed_tools)
        setup = (p for name in names for p in patterns(workspace, below=f"/**/{name}"))
        rules["ask"] = [f"Edit({pattern})" for pattern in setup]
    return rules


def _setup_names_to_ask_about(allowed_tools: Iterable[str]) -> list[str]:
    """Those that no entry spells out, since an "ask" rule would override the entry."""
    paths = [f"/{path}/" for entry in allowed_tools for path in _EDIT_RULE.findall(entry)]
    return [name for name in _SETUP_NAMES if not any(f"/{name}/" in path for path in paths)]
