"""The real Claude Code drives real Chromium, from a chat."""

import asyncio
import contextlib
import json
import struct
import uuid

import psutil
import pytest

from gateway.testing import Say, Tool, eventually


def browser(op, **arguments):
    return Tool("mcp__gateway__browser", {"op": op, **arguments})


@pytest.fixture
def turn(gateway, model, site):
    """Has the agent call tools, and returns their results."""
    gateway.config["plugins"]["browser"] = {"chromium": site.chromium, "sandbox": False}

    async def turn(chat, *steps):
        cue = uuid.uuid4().hex
        model.script(cue, *steps, Say(f"did {cue}"))
        chat.say(cue)
        await chat.sees(f"did {cue}")
        return [result for call in model.calls_for(cue) for result in call.tool_results]

    return turn


def services(gateway):
    found = []
    for process in gateway.processes():
        with contextlib.suppress(psutil.Error):
            found += [process] if "gateway_browser.server" in process.cmdline() else []
    return found


async def approve(chat, label):
    card = await chat.offered(label)
    asked = card.text
    await chat.press(card, label)
    await chat.until(lambda: card not in chat.messages or not card.buttons, "the buttons to go")
    return asked


async def test_a_browser_is_approved_outlives_the_gateway_and_ends_with_stop(
    gateway, chat, site, turn
):
    await gateway.start()
    steps = [
        browser("navigate", url=f"{site.host}/shop"),
        browser("snapshot"),
        browser("fill", ref="e1", text="tea"),
    ]
    async with asyncio.TaskGroup() as group:
        group.create_task(turn(chat, *steps))
        assert f"http://{site.host}/shop" in await approve(chat, "Allow")
        assert 'textbox "Name"' in await approve(chat, "Allow for session")
    (service,) = services(gateway)

    await gateway.kill()
    await gateway.start()
    again, ordered, shot = await turn(
        chat, browser("start"), browser("click", ref="e6"), browser("screenshot", send=True)
    )
    assert "already runs" in again
    assert "/thanks?who=tea" in ordered
    assert services(gateway) == [service]
    _, picture = await chat.until(
        lambda: next((m.file for m in chat.messages if m.file), None), "a file"
    )
    assert (picture[:4], struct.unpack(">II", picture[16:24])) == (b"\x89PNG", (1280, 800))
    await turn(chat, Tool("Read", {"file_path": shot.split()[1]}))  # Without being asked.

    chat.say("/browser")
    await chat.press(await chat.offered("Show main"), "Show main")
    await chat.sees("/thanks?who=tea")

    (endpoint,) = gateway.state_dir.glob("private/browser/*/main/endpoint.json")
    assert endpoint.stat().st_mode & 0o077 == 0
    port = json.loads(endpoint.read_text())["port"]
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    with contextlib.closing(writer):
        writer.write(b'wrong\n{"command": {"op": "snapshot"}, "timeout": 30}\n')
        assert await reader.read() == b""

    tree = [service, *service.children(recursive=True)]
    await gateway.stop()
    assert not [p for p in tree if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]
    assert not gateway.processes()
    assert site.escaped == []


async def test_each_browser_has_its_own_lasting_profile_and_belongs_to_one_project(
    gateway, chat, site, turn
):
    (blog := gateway.root / "blog").mkdir()
    gateway.agent |= {"allowed_tools": ["mcp__gateway__browser"], "projects": {"blog": str(blog)}}
    other = gateway.chat("2")
    await gateway.start()
    whoami = browser("navigate", url=f"{site.host}/whoami")

    started, _, stopped, twice, remembered, listed = await turn(
        chat,
        *(browser("start"), browser("navigate", url=f"{site.host}/login")),
        *(browser("stop"), browser("stop"), whoami, browser("list")),
    )
    assert ("has stopped" in stopped, "was not running" in twice) == (True, True)
    assert 'Title: "user=1"' in remembered
    assert started[started.index("(") : started.index(")")] in listed
    (first,) = services(gateway)

    other.say("/project blog")
    await other.sees("blog")
    none, unseen, stranger = await turn(other, browser("list"), browser("snapshot"), whoami)
    assert ("no browsers" in none, "not running" in unseen) == (True, True)
    assert 'Title: "nobody"' in stranger

    first.children()[0].children()[0].kill()  # Chromium, below Playwright's process.
    await eventually(lambda: first not in services(gateway), "its service to end")

    async def is_listed_as_failed():
        return "failed" in (await turn(chat, browser("list")))[0]

    await eventually(is_listed_as_failed, "the crash to be listed")
    assert 'Title: "user=1"' in (await turn(chat, whoami))[0]


async def test_a_failed_start_cleans_up_and_records_why_and_plan_mode_refuses(gateway, chat, turn):
    broken = gateway.root / "broken"
    broken.write_text("#!/bin/sh\nsleep 1000 >&- 2>&- 3>&- 4>&- &\necho no libnss3 >&2\nexit 1\n")
    broken.chmod(0o755)
    gateway.config["plugins"]["browser"]["chromium"] = str(broken)
    gateway.agent["allowed_tools"] = ["mcp__gateway__browser"]
    await gateway.start()

    failed, listed = await turn(chat, browser("start"), browser("list"))
    assert "did not start: no libnss3" in failed
    assert "no libnss3" in listed
    assert not services(gateway)
    assert "sleep" not in [process.name() for process in gateway.processes()]

    chat.say("/mode plan")
    await chat.sees("plan")
    (refused,) = await turn(chat, browser("start"))
    assert "refused in plan mode" in refused
