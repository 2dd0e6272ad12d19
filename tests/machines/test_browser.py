"""The browser of a session on another machine."""

import psutil

from gateway.testing import Tool
from tests.confinement.test_browser import chromium, is_browser, site  # noqa: F401
from tests.support.confinement import use
from tests.support.scripts import told, transcript


async def test_it_runs_there_and_its_screenshots_arrive(gateway, chat, model, build, chromium):  # noqa: F811
    async def browser(op, **arguments):
        return await use(model, chat, Tool("mcp__gateway__browser", {"op": op, **arguments}))

    (programs := build.home / "bin").mkdir()
    gateway.agent |= {"allowed_tools": ["mcp__gateway__browser"], "env": {"PATH": str(programs)}}
    gateway.config["plugins"]["browser"] = {"chromium": chromium, "sandbox": False}
    await gateway.start()
    assert "Chromium was not found on the machine build" in await browser("start")

    (programs / "chromium").symlink_to(chromium)
    async with site("127.0.0.1", "Over there") as (address, _):
        assert 'Title: "Over there"' in await browser("navigate", url=address)
    [server] = filter(is_browser, build.processes())
    assert list(build.root.glob("*/private/browser/*/main/profile"))

    saved = (await browser("screenshot", send=True)).split()[1]
    await use(model, chat, Tool("Read", {"file_path": saved}))
    assert "image/png" in transcript([call for call in model.calls if call.tools][-1])
    await told(chat, "/browser show", "Over there")
    await chat.until(lambda: len([m for m in chat.messages if m.file]) == 2, "two files")
    assert [m.file[1][:4] for m in chat.messages if m.file] == [b"\x89PNG"] * 2

    assert "has stopped" in await browser("stop")
    assert not psutil.pid_exists(server.pid)
