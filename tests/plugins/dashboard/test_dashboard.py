"""The dashboard in real Chromium, on a real gateway and agent."""

import asyncio
import sqlite3
import time
from contextlib import closing

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from gateway.contract.views import Address
from gateway.store import history, outbox
from gateway.testing import Say, Stall, Tool
from tests.web.client import ADMIN_KEY

expect = pytest.importorskip("playwright.async_api").expect

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>[link](javascript:alert(3))"


async def unlock(page, url):
    await page.goto(url)
    await page.get_by_label("Admin key").fill(ADMIN_KEY)
    await page.get_by_role("button", name="Unlock").click()
    await expect(page.locator("#link")).to_have_text("Live")


def store(gateway):
    return closing(sqlite3.connect(gateway.state_dir / "gateway.db", isolation_level=None))


async def test_a_turn_is_followed_and_approved_live_and_its_text_stays_text(
    gateway, model, chat, url, page
):
    go_on = asyncio.Event()
    command = f"touch made # {MARKUP}"
    long = "line\n" * 900 + f"{MARKUP} in the middle\n" + "line\n" * 900
    options = [{"label": "<b>Red</b>", "description": "warm"}, {"label": "Blue", "description": ""}]
    question = {"question": "Which?", "header": "Colour", "multiSelect": False, "options": options}
    model.script(
        "cue-make",
        Tool("Bash", {"command": command}),
        Tool("Write", {"file_path": str(gateway.workspace / "long"), "content": long}),
        Tool("AskUserQuestion", {"questions": [question]}),
        Say(f"Made it. {MARKUP} That is all.", chunks=2, hold=go_on),
    )
    await gateway.start()
    await unlock(page, url)
    await expect(page.locator("#channels [data-state=healthy]")).to_have_text("test")

    chat.say(f"{MARKUP} cue-make")
    await expect(page.locator(".approval pre")).to_have_text(command)
    await expect(page.locator(".entry.user")).to_contain_text(MARKUP)
    await expect(page.locator(".session .badge")).to_have_text("asking")
    await page.set_viewport_size({"width": 340, "height": 700})
    assert await page.evaluate("document.documentElement.scrollWidth") <= 340
    await page.get_by_role("button", name="Allow", exact=True).click()
    await page.get_by_role("button", name="Show all").click()
    await expect(page.locator(".approval")).to_contain_text(f"{MARKUP} in the middle")
    await expect(page.locator(".approval")).to_contain_text("“Always allow” covers all edits")
    await page.get_by_role("button", name="Always allow").click()
    await expect(page.get_by_role("button", name="<b>Red</b>")).to_be_visible()
    await page.get_by_label("your own words").fill("Mauve")

    await gateway.kill()
    await expect(page.locator("#link")).to_have_text("Reconnecting")
    await gateway.start()
    await expect(page.locator("#link")).to_have_text("Live")
    await page.get_by_role("button", name="Send").click()
    await expect(page.locator("#draft")).to_contain_text("Made it.")
    go_on.set()
    await expect(page.locator(".entry.assistant")).to_contain_text(f"{MARKUP} That is all.")

    assert (gateway.workspace / "made").exists()
    assert "Mauve" in model.calls_for("cue-make")[-1].tool_results[0]
    await expect(page.locator("#draft *, .approval, main :is(img, script, a)")).to_have_count(0)
    await expect(page.locator("#plot .bar i")).to_have_count(1)
    await expect(page.locator("#processes li", has_text="claude").first).to_contain_text("MB")

    session = await gateway.session(channel="test")
    with store(gateway) as db, db:
        db.execute("BEGIN IMMEDIATE")  # A page that got them in parts would have none left to show.
        for number in range(150):
            history.add(db, session["id"], "user", f"line {number}", time.time())
    await expect(page.locator(".entry").last).to_contain_text("line 149")
    await page.get_by_role("button", name="Show earlier").click()
    await expect(page.locator(".entry.user")).to_have_count(151)


async def test_tasks_restarts_and_the_outbox_are_shown_and_acted_on(
    gateway, model, chat, url, page
):
    model.script(
        "cue-audit",
        Tool("Agent", {"description": MARKUP, "prompt": "background-task"}),
        Say("Sent off."),
    )
    asking = asyncio.Event()
    model.script("background-task", Tool("Bash", {"command": "touch x"}, gate=asking), Stall())
    await gateway.start()
    chat.say("cue-audit")
    with store(gateway) as db:
        outbox.add(db, "lost", Address("gone", "5"), outbox.OutboxMessage(MARKUP), None)
    await unlock(page, url)

    await expect(page.locator("#tasks b")).to_have_text(MARKUP)
    grace = page.locator("#tasks .grace")
    await expect(grace).to_contain_text("of grace left")
    await expect(grace).not_to_have_text(await grace.inner_text())
    asking.set()
    await expect(grace).to_have_text("grace paused")
    await expect(page.locator("#tasks .meter")).to_have_count(0)
    await chat.press(await chat.offered("Deny"), "Deny")
    await expect(grace).to_contain_text("of grace left")

    await gateway.session(state="waiting")
    gateway.agent["instructions"] = "Be brief."
    gateway.save()
    await expect(page.locator("#restarts")).to_contain_text("wait for background work")
    await page.locator("#tasks").get_by_role("button", name="Stop").click()
    await expect(page.locator("#tasks li, #restarts li")).to_have_count(0)

    await expect(page.locator("#outbox")).to_contain_text(MARKUP)
    page.once("dialog", lambda dialog: dialog.accept())
    await page.get_by_role("button", name="Drop").click()
    await expect(page.locator("#outbox li")).to_have_count(0)
    assert await gateway.call("outbox.list") == []

    gateway.config_path.write_text("[not toml")
    await expect(page.locator(".alert")).to_contain_text("Config")


async def test_services_show_their_screens_as_they_change(gateway, url, page):
    await gateway.start()
    redrawing = r"""printf 'loading\r\033[K\033[32m%s\033[0m\n' "$0"; exec cat"""
    await gateway.call("services.start", name="web", program="sh", args=["-c", redrawing, MARKUP])
    await gateway.call(
        "services.start", name="job", program="sh", args=["-c", "echo piped; exit 3"], pty=False
    )
    await unlock(page, url)

    terminal, job = page.locator(".service").first, page.locator(".service").last
    await expect(terminal.get_by_text(MARKUP)).to_have_css("color", "rgb(82, 215, 155)")
    await expect(terminal).not_to_contain_text("loading")
    await gateway.call("services.send", name="web", text="typed later")
    await expect(terminal).to_contain_text("typed later")
    await expect(job).to_contain_text("exit code 3")
    await job.locator("summary").click()
    await expect(job.locator(".screen")).to_have_text("piped")


async def test_there_is_no_data_without_the_key_or_for_another_site(gateway, url, page):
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
    await unlock(page, url)
    await expect(page.locator("#processes li").first).to_be_visible()
    await expect(page.locator("#services-card")).to_be_hidden()
    assert all(each.startswith(url) and ADMIN_KEY not in each for each in requested)
    assert await page.context.cookies() == []

    async def background(scheme):
        await page.emulate_media(color_scheme=scheme)
        return await page.evaluate("getComputedStyle(document.body).backgroundColor")

    assert await background("light") != await background("dark")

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
    assert (await other.goto(url.replace("127.0.0.1", "rebound.example"))).status == 421
    for name in ("..%2F__init__.py", "%2E%2E/py.typed", "missing.js"):
        assert (await other.goto(url + name)).status == 404
    await other.close()

    gateway.config["http"]["admin_key"] = "the-next-admin-key"
    gateway.save()
    await expect(page.get_by_label("Admin key")).to_be_visible()
    await expect(page.locator("#channels li")).to_have_count(0)
    assert await page.evaluate("sessionStorage.length + localStorage.length") == 0


async def test_sessions_at_rest_are_in_the_order_of_their_use(gateway, url, page):
    await gateway.start()
    await unlock(page, url)
    sessions = [
        {"state": "idle", "used_at": 2},
        {"state": "stopped", "used_at": 3},
        {"state": "asking", "used_at": 1},
    ]
    rank = "async (all) => (await import('./sessions.js')).ranked(all).map((s) => s.state)"
    assert await page.evaluate(rank, sessions) == ["asking", "stopped", "idle"]
