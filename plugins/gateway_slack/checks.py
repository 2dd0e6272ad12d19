"""What `gateway doctor` finds out about a Slack app."""

import asyncio
import json

from gateway.api import ChannelError, Finding
from gateway_slack import MANIFEST
from gateway_slack.client import Client


async def check(client: Client) -> list[Finding]:
    try:
        bot = await client.call("auth.test")
        await client.socket_url()  # It is not opened, or it would take events from the gateway.
    except ChannelError as error:
        return [Finding("error", str(error))]
    findings = [
        Finding("ok", f"The tokens work, for @{bot['user']} in {bot['team']}: {bot['url']}")
    ]
    manifest = json.loads(await asyncio.to_thread(MANIFEST.read_bytes))
    granted = bot.headers.get("x-oauth-scopes")
    needed = manifest["oauth_config"]["scopes"]["bot"]
    if granted and (missing := set(needed) - set(granted.replace(" ", "").split(","))):
        findings.append(
            Finding(
                "error" if missing & {"chat:write", "im:history"} else "warning",
                f"The app lacks these scopes: {', '.join(sorted(missing))}.",
                f"Paste {MANIFEST} on the app's App Manifest page, and reinstall the app.",
            )
        )
    return findings
