"""What `gateway doctor` finds."""

import pytest


async def faults(bot):
    return [f for f in await bot.channel.check() if f.level != "ok"]


async def test_a_bot_that_is_set_up(api, bot):
    api.quota, api.used = 5000, 1200
    owner, webhook, usage = findings = await bot.channel.check()
    assert {finding.level for finding in findings} == {"ok"}
    assert "Gateway Bot" in owner.text and "https://line.me/R/ti/p/@123abcde" in owner.text
    assert "https://bot.example.org/line" in webhook.text and "redelivery" in webhook.text
    assert "1,200 of this month's 5,000" in usage.text
    assert api.replies == api.pushes == bot.inlet.messages == []


@pytest.mark.parametrize(
    ("change", "level", "text", "fix"),
    [
        ({"token": "another-token"}, "error", "rejected the channel access token", ""),
        ({"secret": "another-secret"}, "error", "`secret` is wrong", "Basic settings"),
        ({"endpoint": None}, "warning", "no webhook address", "to https://bot.example.org/line"),
        ({"webhook_active": False}, "warning", "Use webhook is off", "switch on Use webhook"),
        ({"endpoint": "https://old.example.org"}, "warning", "old.example.org", "bot.example.org"),
        (
            {"endpoint": "https://bot.example.org/line", "webhook_url": ""},
            "warning",
            "COULD_NOT_CONNECT",
            "tunnel",
        ),
        ({"quota": 200, "used": 160}, "warning", "160 of this month's 200", "larger plan"),
        ({"rate_limits": {"test_endpoint": (0, 1)}}, "warning", "Not all could be checked", ""),
    ],
)
async def test_each_fault_is_found_alone(api, bot, change, level, text, fix):
    for name, value in change.items():
        setattr(api, name, value)
    [finding] = await faults(bot)
    assert finding.level == level and text in finding.text and fix in finding.fix


@pytest.mark.parametrize("url", [None, "http://bot.example.org"])
async def test_without_a_public_https_address_lines_own_is_tested(bot, url):
    bot.use_public_url(url)
    [finding] = await faults(bot)
    assert "no public HTTPS address" in finding.text and "public_url" in finding.fix
