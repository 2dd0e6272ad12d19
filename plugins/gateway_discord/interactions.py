"""Slash commands and button presses, which Discord wants acknowledged within three seconds."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Mapping
from functools import partial

from gateway.api import ChannelError, shorten
from gateway_discord.outbound import NO_PINGS
from gateway_discord.rest import Json, RestClient, with_retries

log = logging.getLogger(__name__)

COMMAND, BUTTON = 2, 3

_REPLY, _DEFER_REPLY, _DEFER_UPDATE = 4, 5, 6
_CHAT_INPUT, _STRING = 1, 3
_EPHEMERAL = 1 << 6
_CALLBACK = "/interactions/{webhook_id}/{webhook_token}/callback"
_FOLLOW_UP = "/webhooks/{webhook_id}/{webhook_token}"
_ORIGINAL = _FOLLOW_UP + "/messages/@original"
_TOAST_TIMEOUT = 1.5
_CALL_TIMEOUT = 10
_NOT_STORED = "The gateway could not take that in. Please try again."


class Responder:
    """Acknowledges one interaction. A failure here costs an acknowledgement, never the work."""

    def __init__(self, rest: RestClient, interaction: Json) -> None:
        self._rest = rest
        self._interaction = interaction

    async def command(self, stored: Awaitable[None]) -> None:
        """Show "thinking…" until the command is stored. Its answer is an ordinary message."""
        async with asyncio.TaskGroup() as tasks:
            deferred = tasks.create_task(self._respond(_DEFER_REPLY, {"flags": _EPHEMERAL}))
            try:
                await stored
            except Exception:
                log.exception("A slash command was not stored")
                if await deferred:
                    await self._follow_up("PATCH", _ORIGINAL, {"content": _NOT_STORED})
            else:
                if await deferred:
                    await self._follow_up("DELETE", _ORIGINAL, None)

    async def press(self, pressed: Awaitable[str]) -> None:
        async with asyncio.TaskGroup() as tasks:
            toast = tasks.create_task(_toast(pressed))
            await asyncio.wait([toast], timeout=_TOAST_TIMEOUT)
            if toast.done() and toast.result():
                await self._respond(_REPLY, _ephemeral(toast.result()))
            elif await self._respond(_DEFER_UPDATE) and await toast:
                await self._follow_up("POST", _FOLLOW_UP, _ephemeral(toast.result()))

    async def _respond(self, kind: int, data: Json | None = None) -> bool:
        try:
            async with asyncio.timeout(_CALL_TIMEOUT):
                body = {"type": kind, "data": data} if data else {"type": kind}
                await self._call("POST", _CALLBACK, self._interaction["id"], body)
        except (ChannelError, TimeoutError) as error:
            log.info("An interaction went unacknowledged: %r", error)
            return False
        return True

    async def _follow_up(self, method: str, path: str, body: Json | None) -> None:
        application = self._interaction["application_id"]
        try:
            await with_retries(partial(self._call, method, path, application, body))
        except (ChannelError, TimeoutError) as error:
            log.info("An interaction was left unfinished: %r", error)

    async def _call(self, method: str, path: str, owner: str, body: Json | None) -> None:
        token = self._interaction["token"]
        await self._rest.call(method, path, json=body, webhook_id=owner, webhook_token=token)


async def _toast(pressed: Awaitable[str]) -> str:
    try:
        return await pressed
    except Exception:
        log.exception("A button press was not stored")
        return _NOT_STORED


def _ephemeral(text: str) -> Json:
    return {"content": shorten(text, 1000), "flags": _EPHEMERAL, "allowed_mentions": NO_PINGS}


async def sync_commands(rest: RestClient, application: str, commands: Mapping[str, str]) -> None:
    """Register the slash commands, unless Discord has these already: it rations changes."""
    option = {"type": _STRING, "name": "text", "description": "What follows the command"}
    wanted: list[Json] = [
        {
            "type": _CHAT_INPUT,
            "name": name,
            "description": shorten(about.strip() or name, 100),
            "options": [option],
        }
        for name, about in commands.items()
        if re.fullmatch(r"[a-z0-9_-]{1,32}", name)
    ][:100]
    call = partial(rest.call, path="/applications/{application}/commands", application=application)
    try:
        if _comparable(await with_retries(partial(call, "GET"))) != _comparable(wanted):
            await with_retries(partial(call, "PUT", json=wanted))
    except (ChannelError, TimeoutError) as error:
        log.warning("The slash commands were not updated: %r", error)


def _comparable(commands: list[Json]) -> dict[str, tuple[str, list[str]]]:
    return {
        command["name"]: (command["description"], [o["name"] for o in command.get("options") or ()])
        for command in commands
    }
