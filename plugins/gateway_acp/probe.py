"""One request to an agent. This runs on the host, so it imports only the standard library."""

import contextlib
import json
import os
import subprocess
from pathlib import Path
from typing import Any


def first_response(argv: list[str], workspace: str, request: str) -> dict[str, Any] | None:
    """The agent's response, or None if it ends without one. The host then ends the agent.

    `Workspace.run` would close the agent's stdin at once, on which it may exit without answering.
    """
    stdin, to_agent = os.pipe()
    os.write(to_agent, f"{request}\n".encode())
    cwd = workspace if Path(workspace).is_dir() else None
    agent = subprocess.Popen(
        argv, cwd=cwd, stdin=stdin, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    for line in agent.stdout or ():
        with contextlib.suppress(ValueError):  # Some agents print a banner first.
            message = json.loads(line[line.index(b"{") :])  # Escape sequences may be in front.
            if "id" in message and "method" not in message:
                return dict(message)
    return None
