"""The dashboard in Chromium, with many sessions and a long diff against a few and a short one."""

import time
from collections import defaultdict
from contextlib import AsyncExitStack

from benchmarks import echo_agent
from benchmarks.figures import compare
from gateway.testing import Installation, ModelAPI
from tests.support.repositories import commit_all
from tests.support.stored_sessions import store_sessions
from tests.web.client import configure

SMALL, LARGE, ROUNDS = (50, 50), (500, 5000), 9  # Sessions, and changed lines.
FILES = 10

#: Seconds from running `action` until `isDone` holds and the next frame has been painted.
TIMED = """async () => {{
    const $ = (selector) => document.querySelector(selector), began = performance.now();
    const frame = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    const type = (field, value) => Object.assign(field, {{ value }}).oninput({{ target: field }});
    {action};
    do await frame(); while (!({is_done}));
    return (performance.now() - began) / 1000;
}}"""


async def prepare(gateway, sessions, lines):
    """Returns the id of the session that has the diff."""

    def write(name):
        for file in range(FILES):
            rows = (f'x{n} = {name}({n}, "text")  # note\n' for n in range(lines // FILES // 2))
            (gateway.workspace / f"file{file}.py").write_text("".join(rows) + "pass\n")

    echo_agent.install(gateway)
    configure(gateway)["requests_per_minute"] = 10_000
    write("old")
    commit_all(gateway.workspace)
    write("new")
    await gateway.start()
    await echo_agent.timed_turn(gateway.chat(), "hello")
    store_sessions(gateway, sessions)
    return (await gateway.session(chat="1"))["id"]


async def one_round(page, url, session):
    def timed(action, is_done):
        return page.evaluate(TIMED.format(action=action, is_done=is_done))

    await page.goto(url)
    await page.evaluate("sessionStorage.removeItem('filters')")
    began = time.monotonic()
    await page.reload()
    await timed("", "document.querySelectorAll('.session').length >= 50")
    yield "loading the page", time.monotonic() - began
    yield (
        "a search, with its pause of 200 ms",
        await timed("type($('[type=search]'), 'needle7x')", "$('.excerpt')"),
    )
    yield (
        "opening the diff",
        await timed(f"location.hash = '#/sessions/{session}/changes'", "$('.code .s')"),
    )
    yield "going to its last file", await timed("$('.file-list li:last-child button').click()", 1)
    yield (
        "opening a comment",
        await timed(f"$('#file-{FILES - 1} .gutter').click()", "$('.comment')"),
    )
    yield "a key in that comment", await timed("type($('textarea'), ' ')", 1)


async def measure():
    from tests.support.browser import open_browser  # Without Playwright, this skips the part.

    async with AsyncExitStack() as stack:
        model, sides = await stack.enter_async_context(ModelAPI()), []
        for size in (LARGE, SMALL):
            gateway = await stack.enter_async_context(Installation(model))
            session = await prepare(gateway, *size)
            browser = await stack.enter_async_context(open_browser(gateway))
            sides.append((await browser.unlocked(), browser.url, session))
        times = defaultdict(lambda: ([], []))
        for _ in range(ROUNDS):
            for number, side in enumerate(sides):
                async for what, seconds in one_round(*side):
                    times[what][number].append(seconds)
        for what, (large, small) in times.items():
            compare(what, large, small, "50 sessions and 50 lines")
