"""The Telegram channel."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from gateway.api import Channel, ChannelType, hookimpl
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
    # The library loads these wherever they are installed, for Telegram Passport and for httpx's
    # command line. Together they would be a seventh of the gateway's memory.
    with _hidden("cryptography", "httpx._main"):
        from gateway_telegram.channel import TelegramChannel

    return TelegramChannel(settings)


@contextmanager
def _hidden(*modules: str) -> Iterator[None]:
    """Make importing these fail for the time being, unless they are loaded already."""
    absent = [name for name in modules if name not in sys.modules]
    sys.modules.update(dict.fromkeys(absent))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in absent:
            del sys.modules[name]
