"""Who gets to see the dashboard, and what it says when the gateway is not there."""

import os
import signal

from aiohttp import web
from aiohttp.test_utils import RawTestServer

from gateway.testing import eventually
from tests.support.browser import button, expect, link
from tests.web.client import ADMIN_KEY


async def test_there_is_no_data_without_the_key_or_for_another_site(gateway, browser):
    url, page = browser.url, await browser.page()
    gateway.config["plugins"]["services"] = {"enabled": False}
    await gateway.start()
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    response = await page.goto(url)
    assert "default-src 'none'" in response.headers["content-security-policy"]
    await page.get_by_label("Admin key").fill("a-wrong-key")
    await page.keyboard.press("Enter")
    await expect(page.locator("#refusal")).to_have_text("That is not the admin key.")
    await expect(page.locator("#board")).to_be_hidden()
    await page.get_by_label("Admin key").fill(ADMIN_KEY)
    await button(page, "Unlock").click()
    await link(page, "System").click()
    await expect(page.locator("#processes li").first).to_be_visible()
    await expect(page.locator("#services")).to_be_hidden()
    assert all(each.startswith(url) and ADMIN_KEY not in each for each in requested)
    assert await page.context.cookies() == []

    async def blank(_):
        return web.Response(text="<title>Elsewhere</title>", content_type="text/html")

    other = await page.context.new_page()
    async with RawTestServer(blank) as elsewhere:
        await other.goto(str(elsewhere.make_url("/")))
        attempt = """([url, key]) => fetch(url + "api/v1/status", {headers: {Authorization: key}})
            .then((response) => response.status, () => "blocked")"""
        assert await other.evaluate(attempt, [url, f"Bearer {ADMIN_KEY}"]) == "blocked"
        await other.set_content(f'<iframe src="{url}"></iframe>')
        assert await other.frames[1].locator("#unlock").count() == 0
        await eventually(lambda: browser.problems)
        assert "frame-ancestors" in browser.problems.pop()
    assert (await other.goto(url.replace("127.0.0.1", "rebound.example"))).status == 421
    for name in ("..%2F__init__.py", "%2E%2E/py.typed", "missing.js"):
        assert (await other.goto(url + name)).status == 404
    await other.close()

    gateway.config["http"]["admin_key"] = "the-next-admin-key"
    gateway.save()
    await expect(page.get_by_label("Admin key")).to_be_visible()
    await expect(page.locator(".channels li")).to_have_count(0)
    assert await page.evaluate("sessionStorage.length + localStorage.length") == 0


async def test_lock_locks_every_tab(gateway, browser):
    await gateway.start()
    first = await browser.unlocked(remember=True)
    second = await first.context.new_page()
    await second.goto(browser.url)
    await second.get_by_label("Search sessions").fill("private words")

    await button(first, "Lock").click()

    for page in (first, second):
        await expect(page.get_by_label("Admin key")).to_be_visible()
        await expect(page.locator("#board *")).to_have_count(0)
        assert await page.evaluate("sessionStorage.length + localStorage.length") == 0


async def test_the_page_is_not_live_while_offline_or_with_a_frozen_or_dead_gateway(
    gateway, browser
):
    await gateway.start()
    page, pid = await browser.unlocked(), (await gateway.call("status"))["pid"]

    async def shows(connection, channel, banner=""):
        await expect(page.locator("#link")).to_have_text(connection, timeout=30_000)
        await expect(page.locator("header .channels")).to_have_text(channel)
        await expect(page.locator(".banner", has_text=banner)).to_have_count(int(bool(banner)))

    await page.context.set_offline(True)
    await shows("Reconnecting", "test unknown", "This device is offline")
    await page.context.set_offline(False)
    await shows("Live", "test")
    os.kill(pid, signal.SIGSTOP)
    await shows("Reconnecting", "test unknown", "does not answer")
    os.kill(pid, signal.SIGCONT)
    await shows("Live", "test")
    await gateway.kill()
    await shows("Reconnecting", "test unknown", "does not answer")
