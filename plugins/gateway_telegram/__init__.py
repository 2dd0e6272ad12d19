"""The Telegram channel."""

from collections.abc import Iterable

from gateway.api import Channel, ChannelType, hookimpl
from gateway_telegram.library import import_library
from gateway_telegram.settings import TelegramSettings


@hookimpl
def register_channels() -> Iterable[ChannelType]:
    return [
        ChannelType(
            name="telegram",
            settings=TelegramSettings,
            create=_create,
            token_variable="TELEGRAM_BOT_TOKEN",
            setup="Open https://t.me/BotFather, send /newbot, and copy the token from its answer.",
        )
    ]


def _create(settings: TelegramSettings) -> Channel:
    import_library()
    from gateway_telegram.channel import TelegramChannel

    return TelegramChannel(settings)
