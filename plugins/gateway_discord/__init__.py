"""The Discord channel."""

from collections.abc import Iterable

from gateway.api import Channel, ChannelType, hookimpl
from gateway_discord.settings import DiscordSettings


@hookimpl
def register_channels() -> Iterable[ChannelType]:
    return [
        ChannelType(
            name="discord",
            settings=DiscordSettings,
            create=_create,
            token_variable="DISCORD_BOT_TOKEN",
            setup=(
                "Create an application at https://discord.com/developers/applications. On its Bot "
                "page, switch on Message Content Intent, press Reset Token, and copy the token. "
                "`gateway doctor` then prints the link that adds the bot to your server."
            ),
            suggested={"threads": True},
        )
    ]


def _create(settings: DiscordSettings) -> Channel:
    from gateway_discord.channel import DiscordChannel

    return DiscordChannel(settings)
