"""/undo, as people use it."""

import asyncio
import shutil

from gateway.testing import Say, Tool, eventually
from tests.support.repositories import commit_all
from tests.support.scripts import BackgroundTask

#: Stands in for git. While the file `hold` exists, it keeps an undo from reading any content.
#: While `broken` exists, it fails.
SLOW_GIT = """#!/bin/sh
[ -e {root}/broken ] && echo out of order >&2 && exit 1
case "$*" in *--batch=*) while [ -e {root}/hold ]; do sleep 0.05; done; esac
exec {git} "$@"
"""


def project(gateway, *names):
    gateway.agent["allowed_tools"] = ["Bash"]
    for name in names:
        (gateway.workspace / name).write_text("old\n")
    commit_all(gateway.workspace)


def contents(gateway):
    return {f.name: f.read_text().strip() for f in gateway.workspace.iterdir() if f.is_file()}


async def next_offer(chat, label, act):
    """The message with this button that comes of doing something."""
    seen = {message.id for message in chat.messages if label in message.buttons}
    if asyncio.iscoroutine(acting := act()):
        await acting
    return await chat.until(
        lambda: next((m for m in chat.messages if label in m.buttons and m.id not in seen), None),
        f"a new {label}",
    )


async def work(model, chat, cue, command):
    """Run a turn, and return its receipt."""
    model.script(cue, Tool("Bash", {"command": command}), Say(f"{cue} done"))
    return await next_offer(chat, "Undo", lambda: chat.say(cue))


async def test_a_turn_is_undone_and_redone_around_a_persons_edits(gateway, model, platform):
    project(gateway, "cart.py", "legacy.py", "notes.md", "prices.py")
    chat = platform.dm()
    await gateway.start()
    chat.say("/undo")
    await chat.sees("Nothing to undo")
    chat.say("/undo everything")
    await chat.sees("takes no arguments")
    change = "rm legacy.py; echo new | tee cart.py notes.md prices.py > __new__.py"
    receipt = await work(model, chat, "cue-fix", change)

    (gateway.workspace / "notes.md").write_text("mine\n")
    preview = await next_offer(chat, "Restore", lambda: chat.press(receipt, "Undo"))
    assert preview.text.replace("`", "").splitlines()[2:6] == [
        "Revert: cart.py, prices.py",
        "Bring back: legacy.py",
        "Delete: __new__.py",
        "Left alone (changed since): notes.md",
    ]
    assert contents(gateway)["cart.py"] == "new"

    # One file is edited after the preview, and one that it did not offer could now be restored.
    (gateway.workspace / "prices.py").write_text("mine\n")
    (gateway.workspace / "notes.md").write_text("new\n")
    result = await next_offer(chat, "Redo", lambda: chat.press(preview, "Restore"))
    assert "Left alone (changed since): prices.py" in result.text.replace("`", "")
    undone = {"cart.py": "old", "legacy.py": "old", "notes.md": "new", "prices.py": "mine"}
    assert contents(gateway) == undone
    model.script("cue-next", Say("cue-next done"))
    chat.say("cue-next")
    await chat.sees("cue-next done")
    told = str(model.calls_for("cue-next")[0].body["messages"][-1])
    assert "Reverted: cart.py" in told and "prices.py" not in told

    (gateway.workspace / "legacy.py").write_text("mine\n")
    redo = await next_offer(chat, "Restore", lambda: chat.press(result, "Redo"))
    await next_offer(chat, "Undo", lambda: chat.press(redo, "Restore"))
    await chat.press(preview, "Restore", expect="restored already")
    redone = {"cart.py": "new", "__new__.py": "new", "legacy.py": "mine"}
    assert contents(gateway) == undone | redone
    assert not platform.refused()


async def test_undo_among_other_people_and_sessions(gateway, model):
    project(gateway, "a", "b")
    asker, bystander = gateway.chat("2", group="team"), gateway.chat("3", group="team")
    elsewhere, finish = gateway.chat(), asyncio.Event()
    await gateway.start()
    first = await work(model, asker, "cue-first", "echo first > a")
    await bystander.press(first, "Undo", expect="Only the person who asked")
    preview = await next_offer(asker, "Restore", lambda: asker.press(first, "Undo"))
    await bystander.press(preview, "Restore", expect="Only the person who asked")
    elsewhere.say(preview.buttons["Restore"])
    await elsewhere.sees("expired")

    model.script("cue-other", Tool("Bash", {"command": "true"}), Say("other done", gate=finish))
    elsewhere.say("cue-other")
    await model.wait_for("cue-other", 2)
    await asker.press(preview, "Restore", expect="Another session is at work")
    elsewhere.say("/undo")
    await elsewhere.sees("A turn is running")
    second = await work(model, asker, "cue-second", "echo second > b")
    finish.set()
    await elsewhere.offered("Undo")
    await asker.press(second, "Undo")
    await asker.sees("another session may have changed it): `b`")

    task = BackgroundTask(model)
    await task.start(elsewhere)
    await asker.press(first, "Undo", expect="Another session is at work")
    elsewhere.say("/undo")
    await elsewhere.sees("Background tasks are at work")
    task.gate.set()
    await elsewhere.sees(task.report)

    asker.say("/new")
    await asker.sees("New session")
    await next_offer(asker, "Redo", lambda: asker.press(preview, "Restore"))
    assert contents(gateway) == {"a": "old", "b": "second"}
    model.script("cue-fresh", Say("fresh done"))
    asker.say("cue-fresh")
    assert "Reverted: a" in str((await model.wait_for("cue-fresh")).body["messages"])


async def test_undo_steps_back_through_a_crash_until_its_checkpoints_are_gone(gateway, model):
    chat = gateway.chat()
    gateway.config_path = gateway.workspace / "gateway.toml"
    project(gateway, "a")
    (spy := gateway.root / "bin" / "git").parent.mkdir()
    spy.write_text(SLOW_GIT.format(root=gateway.root, git=shutil.which("git")))
    spy.chmod(0o755)
    gateway.env["PATH"] = f"{spy.parent}:{gateway.env['PATH']}"
    await gateway.start()
    await work(model, chat, "cue-first", "echo first | tee a > b")
    await work(model, chat, "cue-second", "echo second > a; touch $(seq 20); echo >> *.toml")

    preview = await next_offer(chat, "Restore", lambda: chat.say("/undo"))
    assert "and 8 more" in preview.text and "gateway's own): `gateway.toml`" in preview.text
    listing = await chat.until(lambda: next((m.file for m in chat.messages if m.file), None), "it")
    assert all(f"  {number}\n".encode() in listing[1] for number in range(1, 21))
    (gateway.root / "hold").touch()
    chat.say(preview.buttons["Restore"])
    await eventually(lambda: not (gateway.workspace / "9").exists(), "the deletions")
    await gateway.kill()
    assert contents(gateway)["a"] == "second"
    (gateway.root / "hold").unlink()
    await gateway.start(save=False)
    assert "21 files restored" in (await chat.offered("Redo")).text
    assert contents(gateway)["a"] == "first"

    # A turn with no checkpoint is passed over, and what it wrote is left alone.
    command = f"echo third > b; touch {gateway.root}/broken"
    model.script("cue-third", Tool("Bash", {"command": command}), Say("third done"))
    await next_offer(chat, "Steps", lambda: chat.say("cue-third"))
    passed = await next_offer(chat, "Undo that one", lambda: chat.say("/undo"))
    assert "was not undone" in passed.text and "out of order" in passed.text
    (gateway.root / "broken").unlink()
    earlier = await next_offer(chat, "Restore", lambda: chat.press(passed, "Undo that one"))
    assert "Revert: `a`\nLeft alone (changed since): `b`" in earlier.text
    shutil.rmtree(gateway.workspace / ".git" / "gateway-checkpoints")
    await chat.press(earlier, "Restore", expect="no longer kept")
    assert contents(gateway)["a"] == "first"
