"""Approvals, questions and plans on the dashboard."""

import asyncio
import re

from gateway.testing import Say, Stall, Tool
from tests.support.browser import MARKUP, button, check_looks, expect, link
from tests.support.scripts import bash, exchange
from tests.support.shop import PLAN, QUESTIONS

#: Once the card `gone` has gone, click what is then at that point. No test's speed comes into it.
SECOND_TAP = """([gone, x, y]) => new Promise((resolve) => {
    const observer = new MutationObserver(() => {
        if (document.querySelector("main").textContent.includes(gone)) return;
        observer.disconnect();
        const target = document.elementFromPoint(x, y);
        target.dispatchEvent(new PointerEvent("pointerdown", { bubbles: true }));
        target.dispatchEvent(new MouseEvent("click", { bubbles: true, detail: 1 }));
        resolve([target.textContent, target.ariaBusy]);
    });
    observer.observe(document.body, { childList: true, subtree: true });
    document.elementFromPoint(x, y).click();
})"""


async def test_a_card_that_slides_under_the_finger_takes_no_press(gateway, model, browser):
    (folder := gateway.workspace / "precious").mkdir()
    chats = gateway.chat("1"), gateway.chat("2")
    model.script("cue-1", bash("mkdir -p harmless"), Say("Made."))
    model.script("cue-2", bash("rmdir -p precious"), Say("Spared."))
    await gateway.start()
    for chat in chats:
        chat.say(f"cue-{chat.id}")
        await chat.offered("Allow")
    page = await browser.unlocked("", "phone")
    first, second = page.locator(".approval").first, page.locator(".approval").last
    await expect(second).to_contain_text("cue-2 · 2 · work · main · test")
    await expect(button(second, "Allow")).to_be_enabled()
    box = await button(first, "Allow").bounding_box()

    tapped = await page.evaluate(SECOND_TAP, ["harmless", box["x"] + 20, box["y"] + 20])

    assert tapped == ["Allow", None]
    await chats[0].sees("Made.")
    await link(page.locator(".approval"), "cue-2").tap()
    await button(page.locator("#transcript"), "Deny").tap()
    await chats[1].sees("Spared.")
    assert folder.exists()


async def test_requests_stay_text_and_are_answered_across_a_crash(gateway, model, chat, browser):
    command = f"touch made # {MARKUP}"
    long = "line\n" * 900 + f"{MARKUP} in the middle\n" + "line\n" * 900
    colours = [{"label": "<b>Red</b>", "description": "warm"}, {"label": "Blue", "description": ""}]
    third = {"question": "Which?", "header": "Colour", "multiSelect": False, "options": colours}
    model.script(
        "cue-make",
        bash(command),
        Tool("Write", {"file_path": str(gateway.workspace / "long"), "content": long}),
        Tool("AskUserQuestion", {"questions": [*QUESTIONS, third]}),
        Say("Made it."),
    )
    await gateway.start()
    page = await browser.unlocked()
    card, words = page.locator(".approval"), page.get_by_label("your own words")
    chat.say("cue-make")
    await expect(card.locator("pre")).to_have_text(command)
    await expect(page.locator(".session .badge")).to_have_text("asking")
    await expect(page.locator(":is(main, nav) :is(img, script)")).to_have_count(0)
    await link(page, "Approvals").click()
    await page.set_viewport_size({"width": 340, "height": 700})
    await expect(card).to_be_visible()
    assert await page.evaluate("document.documentElement.scrollWidth") <= 340
    await button(page, "Allow").click()
    await expect(card).to_contain_text("This is only a part of the request.")
    await button(page, "Show all").click()
    await expect(card).to_contain_text(f"{MARKUP} in the middle")
    await expect(card).to_contain_text("“Always allow” covers all edits")
    await button(page, "Always allow").click()

    await expect(card).to_contain_text("question 1 of 3")
    await expect(card).to_contain_text("Choose one or several")
    await words.fill("and XML")
    await (csv := button(page, "CSV Opens in any spreadsheet")).click()
    await expect(csv).to_have_attribute("aria-pressed", "true")
    await expect(csv).to_be_focused()
    await gateway.kill()
    await expect(page.locator("#link")).to_have_text("Reconnecting")
    await gateway.start()
    await expect(page.locator("#link")).to_have_text("Live")
    await page.reload()
    await expect(words).to_have_value("and XML")
    await button(page, "Done").click()
    await expect(card).to_contain_text("question 2 of 3")
    await words.fill("at two")
    await button(page, "Nightly After the backup").click()
    await expect(button(page, "<b>Red</b> warm")).to_be_visible()
    await words.fill("Mauve")
    await button(page, "Answer").click()

    await chat.sees("Made it.")
    answers = model.calls_for("cue-make")[-1].tool_results[0]
    assert "CSV, and XML" in answers and "Nightly, at two" in answers and "Mauve" in answers
    assert (gateway.workspace / "made").exists()


async def test_words_answer_from_the_composer_and_return_to_it(gateway, model, chat, browser):
    model.script("cue-ask", Tool("AskUserQuestion", {"questions": QUESTIONS}), Say("Asked."))
    await gateway.start()
    chat.say("cue-ask")
    page = await browser.unlocked(f"#/sessions/{(await gateway.session())['id']}")
    message = page.get_by_label("Message", exact=True)

    await expect(message).to_have_attribute("placeholder", "Answer the question")
    await message.fill("Parquet")
    await message.press("Enter")
    await chat.sees("the operator: Parquet", silent=True)
    await expect(page.locator(".approval")).to_contain_text("question 2 of 2")
    await page.get_by_label("your own words").fill("On Sundays")
    chat.say("/stop")

    await expect(message).to_have_value("On Sundays")


async def test_a_long_plan_is_shown_whole_and_from_its_start(gateway, model, chat, browser):
    gateway.agent["permissions"] = "plan"
    await gateway.start()
    plan_file = re.search(r"/[\w/.-]+/plans/[\w-]+\.md", str((await exchange(model, chat)).body))[0]
    write = Tool("Write", {"file_path": plan_file, "content": PLAN})
    model.script("cue-plan", write, Tool("ExitPlanMode", {}), Say("Going ahead."))
    chat.say("cue-plan")
    await chat.offered("Approve")
    page = await browser.unlocked(f"#/sessions/{(await gateway.session())['id']}", "phone")

    await expect(page.locator("#transcript li pre")).to_have_text("rm -rf build/**/tmp/**")
    await expect(page.locator("#transcript li pre")).to_be_in_viewport()
    await expect(button(page, "Approve")).not_to_be_in_viewport()
    await expect(button(page, "Approve")).to_be_enabled()
    await check_looks(page, "plan")
    await button(page, "Approve").scroll_into_view_if_needed()
    await expect(page.get_by_text("Check package 60.")).to_be_in_viewport()
    await page.get_by_label("what should change").fill("Keep the cache")
    await button(page, "Approve").tap()
    await expect(page.locator("#toast")).to_contain_text("You have typed a change")
    await page.get_by_label("what should change").clear()
    await button(page, "Show as typed").tap()
    await expect(page.locator(".approval pre")).to_contain_text("## Clean the build")
    await button(page, "Approve").tap()
    await chat.sees("Going ahead.")


async def test_a_sub_agent_that_asks_is_stopped(gateway, model, chat, browser):
    asking = asyncio.Event()
    dispatch = Tool("Agent", {"description": MARKUP, "prompt": "background-task"})
    model.script("cue-audit", dispatch, Say("Sent off."))
    again = asyncio.Event()
    model.script("background-task", bash("touch x", gate=asking), bash("touch x", gate=again))
    await gateway.start()
    chat.say("cue-audit")
    await chat.sees("Sent off.")
    page = await browser.unlocked(f"#/sessions/{(await gateway.session())['id']}")
    grace = page.locator(".grace")
    await expect(page.locator("li:has(.grace) b")).to_have_text(MARKUP)
    await expect(grace).to_contain_text("of grace left")
    await expect(grace).not_to_have_text(await grace.inner_text())
    asking.set()
    await expect(page.locator(".approval")).to_contain_text(f"for the sub-agent “{MARKUP}”")
    await expect(grace).to_have_text("grace paused")
    await expect(page.locator("main .meter")).to_have_count(0)
    await chat.press(await chat.offered("Deny"), "Deny")
    await expect(grace).to_contain_text("of grace left")
    await expect(page.locator("main .meter")).to_have_count(1)
    again.set()
    await expect(grace).to_have_text("grace paused")

    model.script("cue-stall", Stall())
    chat.say("cue-stall")
    await model.wait_for("cue-stall")
    box = await button(page, "Stop turn").bounding_box()
    tapped = await page.evaluate(SECOND_TAP, ["Stop turn", box["x"] + 40, box["y"] + 10])
    assert tapped == ["Stop 1 task", None]
    await button(page, "Stop 1 task").click()

    await expect(page.locator(".approval, .grace")).to_have_count(0)
    assert not (gateway.workspace / "x").exists()
