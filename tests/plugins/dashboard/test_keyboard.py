"""The dashboard with the keyboard alone."""

from gateway.contract.views import Address
from gateway.store import outbox
from gateway.testing import Say, Tool
from tests.support.browser import button, expect, link
from tests.support.repositories import git
from tests.support.scripts import bash
from tests.support.shop import CART, FIXED, QUESTIONS, REQUEST, open_shop
from tests.support.stored_sessions import store, store_sessions
from tests.web.client import ADMIN_KEY


async def tab_to(page, control):
    """Reach a control with the Tab key alone."""
    await expect(control).to_be_enabled()
    for _ in range(30):
        if await control.evaluate("(element) => element === document.activeElement"):
            return
        await page.keyboard.press("Tab")
    raise AssertionError(f"Tab does not reach {control}")


async def enter(page, control):
    await tab_to(page, control)
    await page.keyboard.press("Enter")


async def test_a_days_work_with_the_keyboard_alone(gateway, model, chat, browser):
    shop = open_shop(gateway, model)
    model.script("Review comments:", bash("git tag reviewed"), Say("Noted."))
    await gateway.start()
    page = await browser.page(color_scheme="dark")
    keys = page.keyboard

    await page.goto(browser.url)
    await keys.type(f"{ADMIN_KEY}\n")
    chat.say(REQUEST)
    await tab_to(page, row := page.locator(".session"))
    await expect(row).to_contain_text("idle")
    await expect(row).to_be_focused()
    await keys.press("Enter")
    await enter(page, page.locator(".step summary").first)
    await expect(page.locator(".step pre").first).to_be_visible()
    await expect(page.locator(".step pre").first).to_contain_text("round(p.price * n, 2)")

    await enter(page, link(page, "Review"))
    await tab_to(page, page.locator(".gutter").first)
    for key in ["ArrowDown"] * 11 + ["Enter"]:
        await keys.press(key)
    await keys.type("Why Decimal?")
    for key in ("Escape", "ArrowLeft", "Enter"):
        await keys.press(key)
    await keys.type("This was fine.")
    await page.reload()
    await enter(page, button(page, "Send 2 comments"))
    assert (
        "cart.py, the removed line 9\n>     discount: float = 0.0\nThis was fine.\n\n"
        "cart.py:12\n>     discount: Decimal = Decimal(0)\nWhy Decimal?"
    ) in (await model.wait_for("Review comments:")).text
    await enter(page, button(page, "Allow"))
    await expect(page.locator(".approval")).to_have_count(0)
    await expect(page.locator("#transcript")).to_be_focused()
    await chat.sees("Noted.")
    assert chat.shown("Why Decimal?") and git(shop, "tag") == "reviewed"

    await gateway.session(state="idle")
    await enter(page, button(page, "Undo"))
    await expect(page.get_by_role("dialog")).to_contain_text("delete tests/test_cart.py")
    await expect(button(page, "Cancel")).to_be_focused()
    await enter(page, button(page, "Restore"))
    await expect(page.locator(".receipt")).to_contain_text("and undone")
    assert (shop / "cart.py").read_text() == CART
    await chat.sees("Undone")
    await enter(page, button(page, "Redo"))
    await enter(page, button(page, "Restore"))
    await expect(button(page, "Undo")).to_be_visible()
    assert (shop / "cart.py").read_text() == FIXED
    await tab_to(page, page.get_by_label("Message", exact=True))
    await keys.type("Thanks\n")
    await chat.sees("Thanks", silent=True)


async def test_starting_attaching_answering_finding_and_the_outbox(gateway, model, browser):
    (notes := gateway.root / "notes.txt").write_text("tea")
    model.script("cue-ask", Tool("AskUserQuestion", {"questions": QUESTIONS}), Say("Asked."))
    await gateway.start()
    store_sessions(gateway, 100)
    with store(gateway) as db:
        outbox.add(db, "lost", Address("gone", "5"), outbox.OutboxMessage("Lost."), None)
    page = await browser.unlocked()
    keys = page.keyboard

    await enter(page, link(page, "New session"))
    await enter(page, button(page, "Start"))
    async with page.expect_file_chooser() as opened:
        await enter(page, page.get_by_label("Attach"))
    await (await opened.value).set_files(notes)
    await tab_to(page, page.get_by_label("Message", exact=True))  # Round the page, past 50 rows.
    await keys.type("cue-ask\n")
    assert "notes.txt" in (await model.wait_for("cue-ask")).text
    await enter(page, json := page.get_by_role("button", name="JSON"))
    await expect(json).to_have_attribute("aria-pressed", "true")
    await enter(page, button(page, "Done"))
    await enter(page, page.get_by_role("button", name="On demand"))
    await expect(page.locator(".entry.assistant")).to_contain_text("Asked.")

    await tab_to(page, page.get_by_label("State", exact=True))
    await keys.press("End")
    await expect(page.locator(".session")).to_have_count(10)
    for key in ("Tab", "ArrowDown", "Enter"):
        await keys.press(key)
    await expect(page.get_by_role("heading", name="Task 80")).to_be_focused()

    await enter(page, link(page, "System"))
    page.once("dialog", lambda dialog: dialog.accept())
    await enter(page, button(page, "Drop"))
    await expect(page.locator("#outbox")).to_be_focused()
