"""The slash commands.

Discord shows them to everybody who can see the bot, and rations changes. So the user's skills are
not among them: /skill suggests those of its own chat, to people who are allowed.
"""

import logging
import re
from collections.abc import Mapping
from functools import partial

from gateway.api import ChannelError, shorten, with_retries
from gateway_discord.rest import Json, RestClient

log = logging.getLogger(__name__)

_CHAT_INPUT, _STRING = 1, 3
_MAX_COMMANDS, _MAX_SUGGESTIONS = 100, 25
_TEXT = {"type": _STRING, "name": "text", "description": "What follows the command"}
_NAME = {"type": _STRING, "name": "name", "description": "Which one"}
_SKILL = {
    "type": _CHAT_INPUT,
    "name": "skill",
    "description": "Use one of your own skills and commands",
    "options": [_NAME | {"required": True, "autocomplete": True}, _TEXT],
}


async def sync_commands(rest: RestClient, application: str, commands: Mapping[str, str]) -> None:
    """Register the slash commands, unless Discord has these already."""
    wanted: list[Json] = [
        {
            "type": _CHAT_INPUT,
            "name": name,
            "description": shorten(about.strip() or name, 100),
            "options": [_TEXT],
        }
        for name, about in commands.items()
        if re.fullmatch(r"[a-z0-9_-]{1,32}", name)
    ]
    if _SKILL["name"] not in commands:
        wanted.append(_SKILL)
    del wanted[_MAX_COMMANDS:]
    call = partial(rest.call, path="/applications/{application}/commands", application=application)
    try:
        if _comparable(await with_retries(partial(call, "GET"))) != _comparable(wanted):
            await with_retries(partial(call, "PUT", json=wanted))
    except (ChannelError, TimeoutError) as error:
        log.warning("The slash commands were not updated: %r", error)


def suggestions(data: Json, skills: Mapping[str, str]) -> list[Json]:
    """The skills that match what has been typed for /skill so far."""
    typed = _options(data).get("name", "").lower().replace("-", "_")
    return [
        {"name": shorten(f"{name}: {about}".removesuffix(": "), 100), "value": name}
        for name, about in skills.items()
        if typed in name
    ][:_MAX_SUGGESTIONS]


def as_typed(data: Json) -> str:
    """A slash command as the text of a message."""
    options = _options(data)
    name = options.pop("name").removeprefix("/") if "name" in options else data["name"]
    return " ".join([f"/{name}", *options.values()])


def _options(data: Json) -> dict[str, str]:
    return {option["name"]: str(option.get("value", "")) for option in data.get("options") or ()}


def _comparable(commands: list[Json]) -> dict[str, tuple[str, list[str]]]:
    return {
        command["name"]: (command["description"], [o["name"] for o in command.get("options") or ()])
        for command in commands
    }
