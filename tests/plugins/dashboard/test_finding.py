"""Finding a session among many, and coming back to it."""

import re
import time

from tests.support.browser import button, expect, link
from tests.support.scripts import bash, exchange
from tests.support.stored_sessions import store, store_sessions


async def test_any_of_500_sessions_is_found_and_the_address_names_it(gateway, model, chat, browser):
    await gateway.start()
    await exchange(model, chat, "today")
    store_sessions(gateway, 500)
    page = await browser.unlocked("#/", "phone")
    rows = page.locator(".session")

    await expect(rows.first).to_contain_text("today")
    await expect(rows.nth(1)).to_contain_text("Task 499")
    await button(page, "Show more (451)").tap()
    await expect(rows).to_have_count(100)
    await gateway.call("sessions.delete", session=(await gateway.session(chat="1"))["id"])
    await page.get_by_role("button", name="Show more").tap()
    titles = [f"Task {number}" for number in range(499, 0, -1) if number % 10]
    await expect(rows.locator("b")).to_have_text(titles[:150])
    filters = {"Project": "project-1", "Person": "user-0", "Machine": "far", "State": "archived"}
    for name, value in filters.items():
        await page.get_by_label(name, exact=True).select_option(value)
    await expect(rows.locator("b")).to_have_text(["Task 490", "Task 280", "Task 70"])
    await expect(rows.first).to_contain_text("user-0 · project-1 on far")
    await page.get_by_label("Search sessions").fill("needle70x")
    await expect(rows.locator(".excerpt")).to_have_text(["The answer holds needle70x."])

    await rows.tap()
    await page.reload()
    await expect(page.locator(".entry.assistant")).to_contain_text("needle70x")
    await expect(page.locator(".entry time").first).to_have_text(re.compile(r"\w+ \d+, 20\d\d, "))
    await link(page, "Changes").tap()
    await expect(page.locator("#review .alert")).to_contain_text("far")
    await page.go_back()
    await expect(page.locator("#transcript")).to_be_visible()
    await page.go_back()
    await expect(rows.locator("b")).to_have_text(["Task 70"])
    await page.goto(f"{browser.url}#/sessions/0123456789")
    await expect(page.locator("main")).to_contain_text("There is no such session")


async def test_sessions_at_rest_are_in_the_order_of_their_use(gateway, model, browser):
    asking, idle = gateway.chat("1"), gateway.chat("2")
    model.script("cue-ask", bash("touch x"))
    await gateway.start()
    asking.say("cue-ask")
    await asking.offered("Allow")
    await exchange(model, idle, "older")
    await gateway.session(chat="2", state="idle")
    store_sessions(gateway, 2)
    with store(gateway) as db:
        db.execute("UPDATE sessions SET created_at = ? WHERE title = 'Task 1'", [time.time()])
    page = await browser.unlocked()

    await expect(page.locator(".session b")).to_contain_text(["cue-ask", "Task 1", "older"])
