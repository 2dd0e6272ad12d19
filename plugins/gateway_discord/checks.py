"""What `gateway doctor` finds out about a Discord bot."""

import discord

from gateway.api import ChannelError, Finding
from gateway_discord.connection import NO_INTENT, NO_INTENT_FIX
from gateway_discord.rest import Json, RestClient

_CONTENT_INTENT = 1 << 18 | 1 << 19  # For verified bots, and for the rest.
_NEEDED_PERMISSIONS = {
    "View Channels": discord.Permissions(view_channel=True),
    "Send Messages": discord.Permissions(send_messages=True),
    "Send Messages in Threads": discord.Permissions(send_messages_in_threads=True),
    "Create Public Threads": discord.Permissions(create_public_threads=True),
    "Read Message History": discord.Permissions(read_message_history=True),
    "Attach Files": discord.Permissions(attach_files=True),
    "Add Reactions": discord.Permissions(add_reactions=True),
}


async def check(rest: RestClient) -> list[Finding]:
    try:
        application = await rest.call("GET", "/applications/@me")
    except ChannelError as error:
        return [Finding("error", str(error))]
    permissions = discord.Permissions(sum(needed.value for needed in _NEEDED_PERMISSIONS.values()))
    invite = discord.utils.oauth_url(application["id"], permissions=permissions)
    findings = [Finding("ok", f"The token belongs to {application['name']}. Invite it: {invite}")]
    if not application.get("flags", 0) & _CONTENT_INTENT:
        findings.append(Finding("error", NO_INTENT, NO_INTENT_FIX))
    if application.get("interactions_endpoint_url"):
        findings.append(
            Finding(
                "error",
                "Button presses and slash commands go to the Interactions Endpoint URL.",
                "Clear that field on the application's General Information page.",
            )
        )
    try:
        guilds = await rest.call("GET", "/users/@me/guilds")
    except ChannelError as error:
        return [*findings, Finding("warning", f"Cannot list the bot's servers: {error}")]
    if not guilds:
        text = "The bot is in no server, so nobody can write to it."
        findings.append(Finding("warning", text, f"Open {invite}"))
    for guild in guilds:
        if missing := _missing(guild):
            text = f"In {guild['name']}, the bot lacks: {', '.join(missing)}."
            findings.append(Finding("warning", text, f"Grant them to its role, or open {invite}"))
    return findings


def _missing(guild: Json) -> list[str]:
    held = discord.Permissions(int(guild["permissions"]))
    return [
        name
        for name, needed in _NEEDED_PERMISSIONS.items()
        if not (held.administrator or needed <= held)
    ]
