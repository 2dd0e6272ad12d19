"""Terminals that the host owns: the names of their keys, and joining one."""

import os
from pathlib import Path

from gateway.contract.extension import UserError
from gateway.host import keys
from gateway.host.errors import HostError


def key_name(spelling: str) -> str:
    """The host's name for a key such as "Enter" or "Ctrl-C". Raises `UserError`."""
    try:
        return keys.key_name(spelling)
    except HostError as error:
        raise UserError(str(error)) from None


def attach_terminal(state_dir: Path, pid: int) -> bool:
    """For a CLI command: hand the operator the terminal of a service or an agent until Ctrl-].

    Returns whether the program is still running. Raises `UserError`.
    """
    import asyncio

    from gateway.hosts.attach import attach

    if not (os.isatty(0) and os.isatty(1)):
        raise UserError("Attaching needs a terminal on both stdin and stdout.")
    try:
        return asyncio.run(attach(state_dir, pid))
    except HostError as error:
        raise UserError(str(error)) from None
