"""Holding an agent's tool calls back while a checkpoint is taken, with no need for the gateway.

The gate is a file on the session's host, and is closed while that file is not empty.
"""

import shlex
from pathlib import Path

from gateway.hosts.workspace import Workspace
from gateway.sessions.policy import CHECKPOINT_WAIT

_POLLS_PER_SECOND = 50


def command(gate: Path) -> str:
    """A shell command that waits for the gate, and opens one that a dead gateway left closed."""
    file, polls = shlex.quote(str(gate)), CHECKPOINT_WAIT * _POLLS_PER_SECOND
    return (
        f"n=0; while [ -s {file} ] && [ $((n += 1)) -le {polls} ]; "
        f"do sleep {1 / _POLLS_PER_SECOND}; done; [ $n -le {polls} ] || true >{file} || true"
    )


async def set_closed(workspace: Workspace, gate: Path, closed: bool) -> None:
    await workspace.write(gate, b"closed" if closed else b"")
