"""Waking the session that started a service, once that service has ended by itself."""

import asyncio
import logging
from collections.abc import Mapping
from typing import Any

from gateway.api import (
    Address,
    Gateway,
    NotFound,
    Sender,
    ServiceClient,
    ServiceStatus,
    UserError,
    backoff,
)

log = logging.getLogger(__name__)

_LONG_POLL = 3600.0
_FIRST_PAUSE, _MAX_PAUSE = 0.25, 5.0


async def relay(gateway: Gateway) -> None:
    """The host keeps a completion until it is acknowledged, and its id keys the prompt."""
    client, pauses = ServiceClient(gateway), backoff(_FIRST_PAUSE, _MAX_PAUSE)
    while True:
        try:
            for completion in await client.completions(_LONG_POLL):
                await _wake_owner(gateway, completion.service, key=completion.id)
                await client.acknowledge(completion.id)
            pauses = backoff(_FIRST_PAUSE, _MAX_PAUSE)
        except UserError as error:  # The host is being replaced. If it stays away, status says so.
            log.debug("no completions for now: %s", error)
            await asyncio.sleep(next(pauses))


async def _wake_owner(gateway: Gateway, status: ServiceStatus, key: str) -> None:
    match owner := status.owner or {}:
        case {"channel": channel, "chat": chat, "session": session, "since": since}:
            await gateway.prompt(
                Address(channel, chat),
                _notice(status),
                key=key,
                session=session,
                since=since,
                on_behalf=await _requester(gateway, owner),
            )
        case _:
            log.warning("dropped a completion, as its owner is no session: %r", owner)


async def _requester(gateway: Gateway, owner: Mapping[str, Any]) -> Sender | None:
    """For whom the service was started. An earlier release noted only the session."""
    if "requester" in owner:
        person = owner["requester"]
        return Sender(person["id"], person["name"], tuple(person["roles"])) if person else None
    try:
        session = await gateway.session_manager.get(owner["session"])
    except NotFound:
        return None
    if session.view.address.channel != owner["channel"]:
        return None
    user = session.summary.owner
    return session.view.requester or (Sender(user, f"user {user}") if user else None)


def _notice(status: ServiceStatus) -> str:
    exit_code = "none" if status.exit_code is None else status.exit_code
    return (
        f"[gateway] Your service {status.name} has ended. State: {status.state}. "
        f"Exit code: {exit_code}. Reason: {status.reason}. "
        "Read its output with the service tool (op: logs) if you need to, and tell the user."
    )
