"""The dashboard's page about the gateway itself."""

from gateway.contract.views import Address
from gateway.store import outbox
from tests.support.browser import MARKUP, button, expect, link
from tests.support.platforms import PLATFORMS
from tests.support.scripts import BackgroundTask
from tests.support.stored_sessions import store


async def test_tasks_restarts_usage_and_trouble_are_shown(gateway, model, chat, browser):
    await gateway.start()
    await BackgroundTask(model).start(chat)
    page = await browser.unlocked("#/system")
    await expect(page.locator("main .channels [data-state=healthy]")).to_have_text("test")
    await expect(page.locator("#tasks b")).to_have_text("the audit")
    await expect(page.locator("#plot .bar i")).to_have_count(1)
    await expect(page.locator("#processes li", has_text="claude").first).to_contain_text("MB")

    await gateway.session(state="waiting")
    gateway.agent["instructions"] = "Be brief."
    gateway.save()
    await expect(page.locator("#restarts")).to_contain_text("wait for background work")
    await button(page.locator("#tasks"), "Stop").click()
    await expect(page.locator("#tasks li, #restarts li")).to_have_count(0)

    await link(page, "Sessions").click()
    gateway.config_path.write_text("[not toml")
    await link(page, "Config: ").click()
    await expect(page.locator(".alert")).to_contain_text("gateway.toml")


async def test_the_outbox_is_read_by_touch_and_says_what_came_of_a_retry(gateway, browser):
    async with (kind := PLATFORMS["telegram"]).server() as api:
        chat = kind(api).install(gateway).dm()
        await gateway.start()
        api.fail_next(api.SEND, 429, retry_after=600)
        await gateway.call("send", to=f"telegram:{chat.id}", text="Held up.", notice=True)
        long = outbox.OutboxMessage(f"{'word ' * 100}{MARKUP}")
        with store(gateway) as db:
            outbox.add(db, "lost", Address("gone", "5"), long, None)
        page = await browser.unlocked("#/system", "phone")
        held, lost = page.locator("#outbox li").first, page.locator("#outbox li").last

        await expect(page.locator("#outbox li")).to_have_count(2)
        await lost.locator("summary").tap()
        await expect(lost.locator("p", has_text=MARKUP)).to_be_visible()
        for row, why in (lost, "gone is not running"), (held, "has asked for a pause"):
            await button(row, "Retry").tap()
            await expect(page.locator("#toast")).to_contain_text(why)
        page.once("dialog", lambda dialog: dialog.accept())
        await button(held, "Drop").tap()

        await expect(page.locator("#outbox li")).to_have_count(1)
        assert [entry["channel"] for entry in await gateway.call("outbox.list")] == ["gone"]


async def test_services_are_named_and_show_the_end_of_their_output(gateway, browser):
    await gateway.start()
    redrawing = r"""printf 'loading\r\033[K\033[32m%s\033[0m\n' "$0"; exec cat"""
    await gateway.call("services.start", name="web", program="sh", args=["-c", redrawing, MARKUP])
    await gateway.call(
        "services.start", name="job", program="sh", args=["-c", "seq 150; exit 3"], pty=False
    )
    page = await browser.unlocked("#/system")

    terminal, job = page.locator(".service").first, page.locator(".service").last
    await expect(terminal.get_by_text(MARKUP)).to_have_css("color", "rgb(82, 215, 155)")
    await expect(terminal).not_to_contain_text("loading")
    await gateway.call("services.send", name="web", text="typed later")
    await expect(terminal).to_contain_text("typed later")
    await expect(page.locator("#processes")).to_contain_text("web service")
    await expect(job).to_contain_text("exit code 3")
    await job.locator("summary").click()
    await expect(job.locator(".screen")).to_contain_text("149\n150")
    above, below = await job.locator(".screen").evaluate(
        "(log) => [log.scrollTop, log.scrollHeight - log.scrollTop - log.clientHeight]"
    )
    assert above > 0 and below < 2
