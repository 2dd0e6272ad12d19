"""Reading a turn's steps and changes on the dashboard, commenting on them and undoing them."""

from gateway.testing import Say
from tests.support.browser import MARKUP, button, check_looks, expect, link
from tests.support.repositories import commit_all, git
from tests.support.scripts import bash, exchange
from tests.support.shop import CART, FIXED, REQUEST, open_shop
from tests.web.client import ADMIN_KEY


async def tab_to(page, control):
    """Reach a control with the Tab key alone."""
    await expect(control).to_be_enabled()
    for _ in range(60):
        if await control.evaluate("(element) => element === document.activeElement"):
            return
        await page.keyboard.press("Tab")
    raise AssertionError(f"Tab does not reach {control}")


async def test_a_days_work_with_the_keyboard_alone(gateway, model, chat, browser):
    shop = open_shop(gateway, model)
    model.script("Review comments:", bash("git tag reviewed"), Say("Noted."))
    await gateway.start()
    page = await browser.page()
    keys = page.keyboard

    async def enter(control):
        await tab_to(page, control)
        await keys.press("Enter")

    await page.goto(browser.url)
    await keys.type(f"{ADMIN_KEY}\n")
    chat.say(REQUEST)
    await tab_to(page, row := page.locator(".session"))
    await expect(row).to_contain_text("idle")
    await expect(row).to_be_focused()
    await keys.press("Enter")
    await enter(page.locator(".step summary").first)
    await expect(page.locator(".step pre").first).to_be_visible()
    await expect(page.locator(".step pre").first).to_contain_text("round(p.price * n, 2)")

    await enter(link(page, "Review"))
    await tab_to(page, page.locator(".gutter").first)
    for key in ["ArrowDown"] * 11 + ["Enter"]:
        await keys.press(key)
    await keys.type("Why Decimal?")
    for key in ("Escape", "ArrowLeft", "Enter"):
        await keys.press(key)
    await keys.type("This was fine.")
    await page.reload()
    await enter(button(page, "Send 2 comments"))
    assert (
        "cart.py, the removed line 9\n>     discount: float = 0.0\nThis was fine.\n\n"
        "cart.py:12\n>     discount: Decimal = Decimal(0)\nWhy Decimal?"
    ) in (await model.wait_for("Review comments:")).text
    await enter(button(page, "Allow"))
    await expect(page.locator(".approval")).to_have_count(0)
    await expect(page.locator("#transcript")).to_be_focused()
    await chat.sees("Noted.")
    assert chat.shown("Why Decimal?") and git(shop, "tag") == "reviewed"

    await gateway.session(state="idle")
    await enter(button(page, "Undo"))
    await expect(page.get_by_role("dialog")).to_contain_text("delete tests/test_cart.py")
    await expect(button(page, "Cancel")).to_be_focused()
    await enter(button(page, "Restore"))
    await expect(page.locator(".receipt")).to_contain_text("and undone")
    assert (shop / "cart.py").read_text() == CART
    await chat.sees("Undone")
    await enter(button(page, "Redo"))
    await enter(button(page, "Restore"))
    await expect(button(page, "Undo")).to_be_visible()
    assert (shop / "cart.py").read_text() == FIXED
    await tab_to(page, page.get_by_label("Message", exact=True))
    await keys.type("Thanks\n")
    await chat.sees("Thanks", silent=True)


async def test_on_a_phone_comments_outlast_their_lines_and_an_undo_spares_edits(
    gateway, model, chat, browser
):
    shop = open_shop(gateway, model)
    await gateway.start()
    chat.say(REQUEST)
    await chat.offered("Undo")
    page = await browser.unlocked(f"#/sessions/{(await gateway.session())['id']}/changes", "phone")

    await expect(page.locator(".code .k", has_text="import").first).to_be_visible()
    await page.locator(".code", has_text="CENT =").tap()
    await page.keyboard.type("A good name.")
    (shop / "cart.py").write_text(CART + f"# {MARKUP} \u202e\n")
    await button(page, "Refresh").tap()
    await expect(page.locator(".file-diff").first).to_contain_text(f"{MARKUP} \ufffd")
    await expect(page.locator(".elsewhere textarea")).to_have_value("A good name.")

    await page.get_by_label("Which changes").select_option("since")
    await expect(page.locator("#review .alert")).to_contain_text("“HEAD~1” is no revision")
    await page.get_by_label("Which changes").select_option("1")
    await expect(page.locator(".lines textarea")).to_have_value("A good name.")
    await button(page, "Undo").tap()
    await expect(page.get_by_role("dialog")).to_contain_text("leave alone cart.py changed since")
    await expect(button(page, "Restore")).to_be_enabled()
    await check_looks(page, "undo")
    await button(page, "Restore").tap()
    await expect(page.locator("#toast")).to_have_text("1 file restored.")
    assert MARKUP in (shop / "cart.py").read_text() and not list(shop.glob("tests/*"))


async def test_a_diff_of_5000_lines_is_shown_whole(gateway, model, chat, browser):
    for name in ("big.py", "small.py"):
        (gateway.workspace / name).write_text("x = 1\n")
    commit_all(gateway.workspace)
    (gateway.workspace / "big.py").write_text("".join(f"x{n} = f({n})\n" for n in range(5000)))
    (gateway.workspace / "small.py").write_text("x = 2\n")
    await gateway.start()
    await exchange(model, chat)
    page = await browser.unlocked(f"#/sessions/{(await gateway.session())['id']}/changes")

    await page.get_by_text("Show this one").click()
    await expect(page.locator("#file-0 .row")).to_have_count(5000)
    await page.locator(".file-list button").last.click()

    await expect(page.locator("#file-1 .row")).to_be_in_viewport()
