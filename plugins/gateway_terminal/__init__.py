"""A chat in the terminal that runs the gateway."""

from gateway.api import Channel, ChannelSettings, ChannelType, Id, hookimpl


class TerminalSettings(ChannelSettings):
    allow_users: tuple[Id, ...] = ("local",)


def _create(settings: TerminalSettings) -> Channel:
    from gateway_terminal.channel import TerminalChannel

    return TerminalChannel()


@hookimpl
def register_channels() -> list[ChannelType]:
    return [ChannelType(name="terminal", settings=TerminalSettings, create=_create, fallback=True)]
