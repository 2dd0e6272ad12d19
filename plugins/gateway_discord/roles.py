"""Looking up a person's roles."""

from gateway.api import Refused, Unreachable
from gateway_discord.rest import RestClient


async def roles_in(rest: RestClient, chat: str, user: str) -> list[str]:
    """Nobody has roles in a DM, or in a server that they or the bot have left."""
    try:
        channel = await rest.call("GET", "/channels/{channel_id}", channel_id=chat)
        if not (guild := channel.get("guild_id")):
            return []
        path = "/guilds/{guild_id}/members/{user}"
        return list((await rest.call("GET", path, guild_id=guild, user=user))["roles"])
    except (Refused, Unreachable):
        return []
