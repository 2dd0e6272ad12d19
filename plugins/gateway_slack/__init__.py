"""The Slack channel."""

from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

from gateway.api import Channel, ChannelError, ChannelType, extra_command, hookimpl
from gateway_slack.settings import SlackSettings

MANIFEST = Path(__file__).with_name("templates") / "manifest.json"


@hookimpl
def register_channels() -> Iterable[ChannelType]:
    return [
        ChannelType(
            name="slack",
            settings=SlackSettings,
            create=_create,
            variables={"token": "SLACK_BOT_TOKEN"},
            setup=(
                "At https://api.slack.com/apps, create an app from a manifest, and paste the file "
                f"{MANIFEST}. Install the app, and copy the Bot User OAuth Token. Under Basic "
                "Information, generate an app-level token with the scope connections:write."
            ),
        )
    ]


def _create(settings: SlackSettings) -> Channel:
    if not find_spec("slack_sdk"):
        raise ChannelError(f"Slack needs the extra `slack`. Run: {extra_command('slack')}")
    from gateway_slack.channel import SlackChannel

    return SlackChannel(settings)
