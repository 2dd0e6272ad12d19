"""The LINE channel."""

from collections.abc import Iterable

from gateway.api import Channel, ChannelType, hookimpl
from gateway_line.settings import LineSettings


@hookimpl
def register_channels() -> Iterable[ChannelType]:
    return [
        ChannelType(
            name="line",
            settings=LineSettings,
            create=_create,
            webhooks=True,
            variables={"token": "LINE_CHANNEL_TOKEN", "secret": "LINE_CHANNEL_SECRET"},
            setup=(
                "Make an Official Account at https://manager.line.biz and switch on its Messaging "
                "API. Then open its channel at https://developers.line.biz/console: the token is "
                "issued on the Messaging API tab, and the secret is under Basic settings."
            ),
        )
    ]


def _create(settings: LineSettings) -> Channel:
    from gateway_line.channel import LineChannel

    return LineChannel(settings)
