"""“Always allow” and denying with a reason, with the real agents."""

import asyncio
import json
from copy import copy

import pytest

from gateway.api import Workspace
from gateway.testing import Say, Tool
from tests.agents import codex_shell, opencode_shell, use_codex, use_opencode
from tests.support.scripts import bash


def claude(gateway):
    return bash, lambda path: Tool("Write", {"file_path": str(path), "content": "pass\n"})


def codex(gateway):
    use_codex(gateway)
    patch = "apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: {}\n+pass\n*** End Patch\nEOF"
    return codex_shell, lambda path: codex_shell(patch.format(path))


def opencode(gateway):
    use_opencode(gateway)
    return opencode_shell, lambda path: Tool("write", {"filePath": str(path), "content": "pass\n"})


@pytest.mark.parametrize("agent", [claude, codex, opencode])
async def test_with_its_usual_rules_saved_a_fix_rings_once(gateway, model, agent):
    shell, write = agent(gateway)
    chat, folder = gateway.chat(), gateway.workspace
    model.script("cue-one", write(folder / "a.py"), shell("python3 -m unittest a"), Say("one-done"))
    edits = write(folder / "b.py"), write(folder / "c.py")
    tests = shell(f"cd {folder} && python3 -m unittest -v b c 2>&1 | tail -5")
    model.script("cue-two", *edits, tests, Say("two-done"))
    model.script("cue-three", shell("python3 -m unittest c"), Say("three-done"))
    model.script("cue-why", Say("three-done"))
    await gateway.start()
    chat.say("cue-one")
    for covers in ("In work, “Always allow” covers all edits", "start with “python3 -m unittest”"):
        await chat.press(await chat.offered("Always allow", about=covers), "Always allow")
    await chat.sees("one-done")

    chat.say("/new")
    await chat.sees("New session")
    await gateway.kill()
    await gateway.start()
    chat.say("/rules")
    rules = await chat.offered("Remove 2", about="2. commands that start with")
    chat.say("cue-two")
    answer = await chat.sees("two-done")
    assert [m for m in chat.messages if m.at > rules.at and not m.silent] == [answer]
    assert "Ran 0 tests" in model.calls_for("cue-two")[-1].tool_results[0]
    assert {path.name for path in folder.iterdir()} - {"__pycache__"} == {"a.py", "b.py", "c.py"}

    pid = (await gateway.session(current=True, state="idle"))["pid"]
    await chat.press(rules, "Remove 2")
    await chat.sees("No longer always allowed")
    chat.say("cue-three")
    card = await chat.offered("Deny", about="unittest c")
    before = len(model.calls)
    chat.say("not on a Friday, cue-why", reply_to=card)
    if agent is opencode:  # Its turn is stopped, but may be quick enough to answer first.
        await model.wait_for("cue-why", timeout=60)
    await chat.sees("three-done")
    heard = ["not on a Friday" in json.dumps(c.body) for c in model.calls[before:] if c.tools]
    assert heard[-1] and (all(heard) or agent is opencode)
    assert "Denied by" in card.text and (await gateway.session(current=True))["pid"] == pid


async def test_a_rule_reaches_its_projects_worktrees_and_no_other_project(gateway, model, platform):
    admin, guest, elsewhere = platform.dm(), platform.dm(1), platform.dm(2)
    (blog := gateway.root / "blog").mkdir()
    gateway.agent["projects"] = {"blog": str(blog)}
    start = Tool("mcp__gateway__service", {"op": "start", "name": "web", "program": "true"})
    model.script("cue-run", start, Say("it-is-over"))
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in (["init"], [*identity, "commit", "--allow-empty", "-m", "start"]):
        await Workspace(gateway.workspace, gateway.env).run(["git", *words], timeout=60)
    await gateway.start()
    guest.say("/project worktree")
    elsewhere.say("/project blog")
    for chat in (admin, guest, elsewhere):
        chat.say("cue-run")
    cards = [await chat.offered("Always allow") for chat in (admin, guest, elsewhere)]
    assert "· work" in cards[0].text and "· blog" in cards[2].text

    session = await gateway.session(chat=guest.id)
    details = await gateway.call("sessions.get", session=session["id"])
    assert details["workspace"] != str(gateway.workspace)

    await guest.press(cards[1], "Always allow", expect="Only an admin")
    assert await admin.press(cards[0], "Always allow") == ""
    await guest.sees("Allowed by a saved rule", timeout=20)  # Not at the session's next look.
    await guest.sees("it-is-over")
    elsewhere.say("/srv is live, so use the staging one", reply_to=cards[2])
    await elsewhere.sees("it-is-over")
    assert "use the staging one" in model.calls_for("cue-run")[-1].tool_results[0]

    guest.say("/rules")
    listed = await guest.offered("Remove 1", about="the service tool running exactly “true”")
    await guest.press(listed, "Remove 1", expect="Only an admin")
    assert [rule["project"] for rule in await gateway.call("rules.list")] == [
        str(gateway.workspace)
    ]


async def test_sub_agents_that_ask_at_once_ring_once(gateway, model):
    chat = gateway.chat()
    gate, names = asyncio.Event(), ("left", "right")
    dispatch = [Tool("Agent", {"description": name, "prompt": f"task-{name}"}) for name in names]
    model.script("cue-go", *dispatch, Say("dispatched"))
    for name in names:
        model.script(f"task-{name}", bash(f"touch {name}", gate=gate), Say(f"{name}-ended"))
    await gateway.start()
    chat.say("cue-go")
    sent_off = await chat.sees("dispatched")
    for name in names:
        await model.wait_for(f"task-{name}")
    gate.set()
    cards = [copy(await chat.offered("Allow", about=f"touch {name}")) for name in names]
    assert sum(not m.silent for m in chat.messages if m.at > sent_off.at) == 1

    for card in {card.id: card for card in cards}.values():  # A busy machine may part them.
        await chat.press(card, "Allow")
    await chat.until(lambda: not any("Allow" in m.buttons for m in chat.messages), "no open card")
    await gateway.session(background=[])
    assert {path.name for path in gateway.workspace.iterdir()} == set(names)
