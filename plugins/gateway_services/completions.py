"""Waking the session that started a service, once that service has ended by itself."""

import asyncio
import logging
from collections.abc import Mapping
from typing import Any

from gateway.api import Address, Gateway, UserError

log = logging.getLogger(__name__)

_LONG_POLL = 3600.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 5.0


async def relay(gateway: Gateway) -> None:
    """The host keeps a completion until it is acknowledged, and its id keys the prompt."""
    pause = _FIRST_PAUSE
    while True:
        try:
            reply = await gateway.host("service.completions", timeout=_LONG_POLL)
            for completion in reply["completions"]:
                await _wake(gateway, completion)
                await gateway.host("service.acknowledge", completion=completion["id"])
            pause = _FIRST_PAUSE
        except UserError as error:  # The host is being replaced. If it stays away, status says so.
            log.debug("no completions for now: %s", error)
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)


async def _wake(gateway: Gateway, completion: Mapping[str, Any]) -> None:
    match completion["owner"]:
        case {"channel": channel, "chat": chat, "session": session, "since": since}:
            text, key = _notice(completion["service"]), completion["id"]
            await gateway.prompt(
                Address(channel, chat), text, key=key, session=session, since=since
            )
        case owner:
            log.warning("dropped a completion, as its owner is no session: %r", owner)


def _notice(status: Mapping[str, Any]) -> str:
    exit_code = "none" if status["exit_code"] is None else status["exit_code"]
    return (
        f"[gateway] Your service {status['name']} has ended. State: {status['state']}. "
        f"Exit code: {exit_code}. Reason: {status['reason']}. "
        "Read its output with the service tool (op: logs) if you need to, and tell the user."
    )
