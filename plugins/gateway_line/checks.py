"""What `gateway doctor` finds out about a LINE bot."""

from collections.abc import AsyncIterator
from http import HTTPStatus

from gateway.api import ChannelError, Finding
from gateway_line.client import Client, Json, NotFound
from gateway_line.quota import MORE_QUOTA, WHEN_USED_UP, Quota

_TAB = "On the channel's Messaging API tab at https://developers.line.biz/console"


async def check(client: Client, quota: Quota, url: str | None) -> list[Finding]:
    """`url` is where the gateway expects its webhooks."""
    try:
        bot = await client.get("info")
    except ChannelError as error:
        return [Finding("error", str(error))]
    add = f"https://line.me/R/ti/p/{bot['basicId']}"
    findings = [
        Finding("ok", f"The token belongs to {bot['displayName']}. Add it as a friend: {add}")
    ]
    try:
        findings += [finding async for finding in _webhook(client, url)]
        usage = await quota.usage()
    except ChannelError as error:
        return [*findings, Finding("warning", f"Not all could be checked: {error}")]
    if usage.is_low:
        return [*findings, Finding("warning", f"{usage} {WHEN_USED_UP}", MORE_QUOTA)]
    return [*findings, Finding("ok", str(usage))]


async def _webhook(client: Client, url: str | None) -> AsyncIterator[Finding]:
    if not (url and url.startswith("https://")):
        url = None  # LINE would not take it.
        text = "There is no public HTTPS address, which the bot needs to send pictures and files."
        yield Finding(
            "warning", text, "Set `public_url` under [webhooks] to your tunnel's address."
        )
    wanted = url or "your tunnel's address, a slash and this channel's name"
    fix = f"{_TAB}, set the Webhook URL to {wanted} and switch on Use webhook and redelivery."
    try:
        webhook = await client.get("channel", "webhook", "endpoint")
    except NotFound:
        yield Finding("warning", "LINE has no webhook address yet, so no message arrives.", fix)
        return
    if not webhook["active"]:
        yield Finding("warning", "Use webhook is off, so no message arrives.", fix)
    elif url and webhook["endpoint"] != url:
        yield Finding("warning", f"LINE sends its messages to {webhook['endpoint']}.", fix)
    else:
        yield _tested(webhook["endpoint"], await client.post("channel", "webhook", "test", body={}))


def _tested(url: str, result: Json) -> Finding:
    if result["success"]:
        return Finding(
            "ok",
            f"LINE reaches {url}. It does not tell whether Webhook redelivery is on: without that, "
            "what is sent while the gateway is down is lost.",
        )
    if result["statusCode"] == HTTPStatus.UNAUTHORIZED:
        fix = "Copy the Channel secret again, from the channel's Basic settings."
        return Finding("error", "The gateway rejects LINE's signature, so `secret` is wrong.", fix)
    return Finding(
        "warning",
        f"LINE's test call to {url} failed: {result['reason']} ({result['detail']}).",
        "That is expected while the gateway is not running. Otherwise see to the tunnel.",
    )
