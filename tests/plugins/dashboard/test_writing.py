"""Writing to sessions from the dashboard, and reading what comes back."""

import asyncio
import base64
import time

from gateway.store import history
from gateway.testing import Say, Stall, Tool
from tests.agents import PIXEL
from tests.support.browser import MARKUP, HeldRequests, button, check_looks, expect, link
from tests.support.repositories import repository
from tests.support.scripts import bash, exchange, transcript
from tests.support.stored_sessions import store

PICTURE = base64.b64decode(PIXEL)


async def test_a_turn_from_the_chat_is_steered_queued_behind_and_stopped(
    gateway, model, chat, browser
):
    working, writing = asyncio.Event(), asyncio.Event()
    gateway.agent["allowed_tools"] = ["Bash"]
    long = f"The start. {MARKUP}\n\n```\n" + "a = b ** c\n" * 600 + "```\n\nThe end."
    model.script("cue-work", bash("true", gate=working), Say("Worked."))
    model.script("cue-steer", Say("Worked."))
    model.script("cue-next", Say(long, chunks=2, hold=writing))
    model.script("cue-stall", Stall())
    await gateway.start()
    page = await browser.unlocked("#/", "phone")
    message = page.get_by_label("Message", exact=True)

    chat.say(f"{MARKUP} cue-work")
    await model.wait_for("cue-work")
    await page.locator(".session").tap()
    await expect(page.locator(".entry.user")).to_contain_text(MARKUP)
    await message.fill("cue-next")
    await button(page, "Queue").tap()
    await expect(page.locator(".held")).to_have_text("Queued: cue-next")
    await expect(message).to_have_value("")
    await message.fill("cue-steer")
    await check_looks(page, "steering")
    await button(page, "Steer").tap()
    await chat.sees("cue-steer", silent=True)
    working.set()

    draft = page.locator("#draft")
    await expect(draft.locator("p")).to_have_text(f"The start. {MARKUP}")
    assert len(await draft.locator("pre").inner_text()) > 3000
    assert "cue-steer" in transcript(model.calls_for("cue-next")[0])
    await page.route("**/transcript?*", hold := HeldRequests())
    writing.set()
    await expect(button(page, "Send")).to_be_visible()
    await expect(draft).to_contain_text("The start.")  # Until its entry takes its place.
    hold.released.set()
    await expect(page.get_by_text("The end.")).to_be_in_viewport()
    await chat.sees("The end.")
    await expect(page.locator("#draft, #transcript :is(img, script, a)")).to_have_count(0)

    await message.fill("cue-stall")
    await button(page, "Send").tap()
    await model.wait_for("cue-stall")
    await button(page, "Stop turn").tap()
    await chat.sees("Stopped")


async def test_words_outlast_a_reload_and_a_lost_answer_doubles_nothing(
    gateway, model, chat, browser
):
    model.script("cue-once", Say("Once."))
    await gateway.start()
    await exchange(model, chat)
    session = (await gateway.session())["id"]
    page = await browser.unlocked(f"#/sessions/{session}")
    message = page.get_by_label("Message", exact=True)
    await message.fill("cue-once")
    await page.reload()

    async def lose_the_answer(route):
        await route.fetch()
        await route.abort()

    await page.route("**/messages", lose_the_answer, times=1)
    await message.press("Enter")
    await expect(page.locator(".composer .alert")).to_contain_text("did not answer")
    await chat.sees("Once.")
    await page.reload()
    await message.press("Enter")
    await expect(message).to_have_value("")
    await exchange(model, chat)
    assert len(model.calls_for("cue-once")) == len(chat.shown("cue-once")) == 1

    with store(gateway) as db, db:
        db.execute("BEGIN IMMEDIATE")  # A page that got them in parts would have none left to show.
        for number in range(150):
            history.add(db, session, "user", f"line {number}", time.time())
    await expect(page.get_by_text("line 149")).to_be_in_viewport()
    await button(page, "Show earlier").click()
    await expect(page.locator(".entry.user")).to_have_count(153)
    await expect(page.get_by_text("line 50")).to_be_in_viewport()
    await link(page, "Changes").click()
    await expect(page.locator("#review")).to_be_visible()
    await page.go_back()
    await expect(page.get_by_text("line 50")).to_be_in_viewport()


async def test_a_session_is_started_in_a_project_and_files_go_both_ways(gateway, model, browser):
    shop = repository(gateway.root / "code" / "shop")
    (shop / "chart.png").write_bytes(PICTURE)
    gateway.agent["project_roots"] = [str(shop.parent)]
    gateway.config["limits"] = {"attachment_mb": 1}
    model.script("cue-look", Tool("mcp__gateway__reply", {"files": ["chart.png"]}), Say("Looked."))
    await gateway.start()
    page = await browser.unlocked()

    await link(page, "New session").click()
    await page.locator("main").get_by_label("Project", exact=True).select_option("shop")
    await page.get_by_label("I trust its code").check()
    await button(page, "Start").click()
    await page.get_by_label("Message", exact=True).fill("cue-look")
    for name, data in ("photo.png", PICTURE), ("huge.bin", bytes(2**20 + 1)):
        file = {"name": name, "mimeType": "application/octet-stream", "buffer": data}
        await page.get_by_label("Attach").set_input_files(file)
    await button(page, "Send").click()
    await expect(page.locator(".composer .alert")).to_contain_text("huge.bin (1.0 MB) could not")
    await button(page, "Remove huge.bin").click()
    await button(page, "Send").click()

    await expect(page.locator(".entry.assistant")).to_contain_text("Looked.")
    assert "image/png" in transcript(model.calls_for("cue-look")[0])
    await expect(page.locator(".session")).to_contain_text("the operator · shop")
    await expect(page.get_by_role("img", name="chart.png")).to_be_visible()
    async with page.expect_download() as started:
        await page.get_by_role("button", name="chart.png").click()
    download = await started.value
    assert download.suggested_filename == "chart.png"
    assert (await download.path()).read_bytes() == PICTURE
