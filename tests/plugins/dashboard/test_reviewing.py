"""Reading a turn's steps and changes on the dashboard, commenting on them and undoing them."""

import asyncio

from tests.support.browser import MARKUP, HeldRequests, button, check_looks, expect, link
from tests.support.repositories import commit_all
from tests.support.scripts import bash, exchange
from tests.support.shop import CART, REQUEST, open_shop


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


async def test_the_diff_follows_the_work_and_a_comment_typed_during_a_send_stays(
    gateway, model, chat, browser
):
    go_on = asyncio.Event()
    gateway.agent["allowed_tools"] = ["Bash"]
    (file := gateway.workspace / "a.py").write_text("old")
    commit_all(gateway.workspace)
    model.script("cue-write", bash("printf new > a.py"), bash("echo more > b.py", gate=go_on))
    await gateway.start()
    await exchange(model, chat)
    page = await browser.unlocked(f"#/sessions/{(await gateway.session())['id']}/changes")
    await expect(page.locator("#review")).to_have_text("There are no changes.")

    chat.say("cue-write")
    await expect(page.locator(".toolbar")).to_contain_text("The agent has worked since")
    go_on.set()
    await expect(page.locator(".file-diff")).to_have_count(2)
    await expect(page.locator("#file-0 .row .code")).to_contain_text(["old", "new"])
    await expect(page.locator("#file-0 .row")).to_have_count(1)

    await page.route("**/messages", hold := HeldRequests())
    await button(page.locator("#file-0"), "Comment on line 1").click()
    await page.keyboard.type("Sent.")
    await button(page, "Send 1 comment").click()
    await hold.arrived.wait()
    await button(page.locator("#file-1"), "Comment on line 1").click()
    await page.keyboard.type("Not yet.")
    hold.released.set()
    await expect(page.locator(".comment textarea")).to_have_count(1)
    await expect(page.locator(".comment textarea")).to_have_value("Not yet.")

    await link(page, "Transcript").click()
    await expect(page.locator(".entry").last).to_contain_text("unscripted")
    file.write_text("by hand")
    await link(page, "Changes").click()
    await expect(page.locator("#file-0")).to_contain_text("by hand")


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
