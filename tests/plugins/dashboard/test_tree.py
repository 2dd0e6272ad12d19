"""Sessions that work for other sessions."""

import re

from gateway.testing import Say, Tool
from tests.support.browser import MARKUP, check_looks, expect, link
from tests.support.scripts import bash
from tests.support.stored_sessions import store_sessions


def delegate(task, name):
    start = {"op": "start", "agent": "helper", "task": task, "name": name}
    return Tool("mcp__gateway__delegate", start)


async def test_children_are_below_their_parents_and_linked_with_them(gateway, model, chat, browser):
    gateway.agent["delegates"] = ["helper"]
    gateway.config["agents"]["helper"] = dict(gateway.agent)
    gateway.config["channels"]["test"]["agent"] = "main"
    model.script("Ship it", delegate("cue-build", "Build"), Say("Started."))
    model.script("cue-build", delegate("cue-check", name := MARKUP[:28]), Say("Waiting."))
    model.script("cue-check", bash("touch checked"))
    await gateway.start()
    store_sessions(gateway, 2)
    chat.say("Ship it")
    for title in ("Build", "img src"):
        await chat.press(await chat.offered("Allow", about=title), "Allow")
    await chat.offered("Allow", about="touch checked")
    page = await browser.unlocked()

    rows = page.locator(".session")
    await expect(rows.locator("b")).to_have_text(["Ship it", "Build", name, "Task 1", "Task 0"])
    await expect(rows.nth(2)).to_contain_text(re.compile("asking.*helper"))
    lefts = [(await row.bounding_box())["x"] for row in await rows.all()]
    assert lefts[3] == lefts[0] < lefts[1] < lefts[2]
    await rows.first.click()
    tasks = page.get_by_label("Background tasks")
    await expect(tasks.get_by_role("link")).to_have_text(["helper: Build", f"helper: {name}"])
    await check_looks(page, "tree")

    await tasks.get_by_role("link").last.click()
    heading = page.locator(".session-heading")
    await expect(heading.locator("h2")).to_have_text(name)
    await page.get_by_label("Search sessions").fill("cue-check")
    await expect(rows.get_by_text("Works for Build")).to_have_class("quiet clip")
    await link(heading, "Build").click()
    await expect(heading.locator("h2")).to_have_text("Build")
    await link(page, "System").click()
    await expect(page.locator("#tasks li")).to_have_count(2)
    await expect(page.locator("#tasks li[data-child]")).to_contain_text(["grace paused"])
    await page.set_viewport_size({"width": 360, "height": 800})
    await page.go_back()
    asking = await link(heading, "1 asking").bounding_box()
    tab = await link(heading, "Changes").bounding_box()
    assert tab["x"] + tab["width"] <= asking["x"]

    table = (await gateway.cli("sessions")).stdout
    assert re.search(r"  Ship it .*\n\w+  └ Build .*\n\w+    └ <img", table)
