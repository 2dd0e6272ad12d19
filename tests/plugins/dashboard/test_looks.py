"""Every view, on a phone and a desktop, light and dark."""

import pytest

from gateway.contract.views import Address
from gateway.store import outbox
from gateway.testing import Tool
from tests.support.browser import SCREENS, button, check_looks, expect, link
from tests.support.scripts import BackgroundTask, bash
from tests.support.shop import QUESTIONS, REQUEST, open_shop
from tests.support.stored_sessions import store, store_sessions


async def busy_day(gateway, model):
    """Returns the id of the session that has mended the shop."""
    open_shop(gateway, model)
    fixer, pusher, asker, auditor = (gateway.chat(user) for user in "1234")
    model.script("Push the fix", bash("git push origin fix/rounding"))
    model.script("Add an export", Tool("AskUserQuestion", {"questions": QUESTIONS}))
    await gateway.start()
    store_sessions(gateway, 12)
    with store(gateway) as db:
        outbox.add(db, "lost", Address("gone", "5"), outbox.OutboxMessage("All is well."), None)
    await gateway.call("services.start", name="web", program="sh", args=["-c", "seq 9; exec cat"])
    fixer.say(REQUEST)
    await fixer.offered("Undo")
    pusher.say("Push the fix")
    await pusher.offered("Allow")
    asker.say("Add an export")
    await BackgroundTask(model).start(auditor)
    await asker.offered("Done")
    return (await gateway.session(chat="1"))["id"]


@pytest.mark.timeout(400)
async def test_every_view_fits_and_can_be_read(gateway, model, browser):
    session = await busy_day(gateway, model)

    for screen in SCREENS:
        page = await browser.unlocked("#/", screen)
        await expect(page.locator(".session")).to_have_count(16)
        await check_looks(page, "sessions")
        await link(page, "Approvals").click()
        await expect(button(page, "Allow")).to_be_enabled()
        await expect(button(page, "Done")).to_be_enabled()
        await check_looks(page, "approvals")
        await link(page, "System").click()
        await expect(page.locator("#processes")).to_contain_text("service")
        await expect(page.locator(".screen")).to_contain_text("9")
        await check_looks(page, "system")
        await link(page, "Sessions").click()
        await link(page, "New session").click()
        await expect(button(page, "Start")).to_be_visible()
        await check_looks(page, "new")

        await page.goto(f"{browser.url}#/sessions/{session}")
        await page.locator(".step summary").first.click()
        await expect(link(page, "Review")).to_be_visible()
        assert (await page.locator("#transcript").bounding_box())["height"] >= 600
        await check_looks(page, "transcript")
        await link(page, "Review").click()
        await button(page, "Comment on line 12").click()
        await page.keyboard.type("Refuse a discount above 1, too.")
        await expect(button(page, "Send 1 comment")).to_be_visible()
        assert await page.locator(".row").first.locator(".side").count() == 1 + (screen != "phone")
        await check_looks(page, "review")
        await page.context.close()
