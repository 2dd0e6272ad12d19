"""A session whose machine goes out of reach."""

import asyncio
import shutil
import sqlite3
from contextlib import closing

from gateway.testing import Say, eventually
from tests.support.repositories import repository
from tests.support.scripts import bash, exchange, told, transcript

PNG = bytes.fromhex(
    "89504e470d0a1a0a0000000d4948445200000001000000010802000000907753de"
    "0000000c4944415408d763f8cfc000000301010018dd8db00000000049454e44ae426082"
)


async def test_a_turn_outlasts_a_partition_and_a_killed_gateway(
    gateway, chat, model, build_over_either
):
    build = build_over_either
    build.env["WHERE"], gateway.env["WHERE"] = "over-there", "over-here"
    await build.kill()
    await build.start()
    gateway.agent["permissions"] = "accept-edits"
    gateway.agent["allowed_tools"] = ["Bash"]
    await gateway.start()
    gate = asyncio.Event()
    model.script("cue-work", bash("echo $WHERE >> made.txt", gate=gate), Say("worked"))
    chat.say("cue-work")
    await model.wait_for("cue-work")
    agent = (await gateway.session(chat="1"))["pid"]

    build.cut()
    gate.set()
    # The silence timeout is short only while it must not act, so no slow agent can meet it.
    gateway.config["sessions"]["silence_timeout"] = "1s"
    gateway.save()
    await gateway.call("reload")
    await gateway.session(state="unreachable")
    notice = await chat.sees("Waiting for the machine `build`")
    await eventually((build.files / "made.txt").exists, "the agent to work on alone")
    sentinel = gateway.state_dir / "typing/test/1.processing"
    await eventually(lambda: not sentinel.exists(), "the typing to end")

    model.script("cue-look", Say("looked"))
    chat.send_file("shot.png", PNG, caption="cue-look", kind="image")
    await chat.sees("This waits for the machine too", silent=True)
    await gateway.kill()
    gateway.config["sessions"]["silence_timeout"] = "10m"
    with closing(sqlite3.connect(gateway.state_dir / "gateway.db")) as db, db:
        an_hour_earlier = "json_set(state, '$.heard_at', json_extract(state, '$.heard_at') - 3600)"
        db.execute(f"UPDATE session_states SET state = {an_hour_earlier}")
    await gateway.start()
    build.mend()

    await chat.sees("worked")
    await chat.sees("looked")
    assert (await gateway.session(state="idle"))["pid"] == agent
    [picture] = build.root.glob("*/attachments/*/*/shot.png")
    assert picture.read_bytes() == PNG
    assert str(picture) in transcript(model.calls_for("cue-look")[0])
    assert "image/png" in transcript(model.calls_for("cue-look")[0])
    assert (build.files / "made.txt").read_text() == "over-there\n"
    assert [message.id for message in chat.shown("`build` is in reach")] == [notice.id]
    assert not chat.shown("⚠️")
    assert len([message for message in chat.shown("worked") if not message.silent]) == 1


async def test_messages_fail_visibly_after_the_wait_and_never_run(gateway, chat, model, build):
    build.settings["wait"] = "1s"
    other, third = gateway.chat("2"), gateway.chat("3")
    await gateway.start()
    await exchange(model, other)
    await exchange(model, third)
    doomed = (await gateway.session(chat="3"))["id"]
    gate = asyncio.Event()
    model.script("cue-work", Say("finished-alone", gate=gate))
    chat.say("cue-work")
    call = await model.wait_for("cue-work")
    agent = (await gateway.session(chat="1"))["pid"]

    build.cut()
    gate.set()
    other.say("cue-lost")  # The gateway cannot know yet that this will not arrive.
    refusal = await told(third, f"/delete {doomed} yes", "build is out of reach")
    assert "archived, but not deleted" in refusal.text
    [*_, entry] = await gateway.call("sessions.journal")
    assert (entry["action"], entry["outcome"]) == ("delete", "refused")  # Or a start would do it.
    assert "cue-work" in (await chat.sees("Gave up waiting for the machine `build`")).text
    assert "cue-lost" in (await other.sees("Gave up waiting")).text
    assert "cue-late" in (await told(chat, "cue-late", "Not run")).text
    await call.done.wait()

    await build.kill()  # With it go the bytes that the partition held up.
    build.mend()
    await build.start()
    await chat.sees("finished-alone")
    await eventually(lambda: agent not in [p.pid for p in build.processes()], "the agent to end")
    await gateway.session(chat="2", state="stopped")
    assert "cue-work" in transcript(await exchange(model, chat))
    assert not any("cue-lost" in call.text or "cue-late" in call.text for call in model.calls)


async def test_a_gateway_that_starts_looks_for_the_machine_before_it_gives_up(
    gateway, chat, model, build
):
    other = gateway.chat("2")
    await gateway.start()
    await exchange(model, other)
    gate = asyncio.Event()
    model.script("cue-work", Say("worked", gate=gate))
    chat.say("cue-work")
    await model.wait_for("cue-work")
    connected_at = (await gateway.call("status"))["machines"][0]["since"]
    build.settings |= {"labels": ["new"], "max_live": 5}
    gateway.save()
    await gateway.call("reload")
    [listed] = (await gateway.call("status"))["machines"]
    assert (listed["labels"], listed["since"]) == (["new"], connected_at)

    await build.kill()
    await chat.sees("Waiting for the machine")
    idle = await gateway.session(chat="2", state="unreachable")
    refused = await gateway.cli("sessions", "delete", idle["id"])
    assert "build is out of reach" in refused.stderr
    assert not (await gateway.session(chat="2"))["archived"]

    await gateway.kill()
    build.settings["wait"] = "1s"
    await build.start()
    await gateway.start()
    gate.set()
    await chat.sees("worked")
    assert not chat.shown("Gave up")


async def test_a_checkpoint_that_is_lost_with_the_link_is_taken_again(
    gateway, chat, model, machines
):
    build = await machines.add("build", "ssh")
    repository(build.files)
    hold, held, git = (build.home / name for name in ("hold", "held", "git"))
    wait = f"while [ -e {hold} ]; do touch {held}; sleep 0.05; done"
    git.write_text(f'#!/bin/sh\n{wait}\nexec {shutil.which("git")} "$@"\n')
    git.chmod(0o755)
    gateway.agent["env"] = {"PATH": f"{build.home}:{build.env['PATH']}"}
    gateway.agent |= {"machine": "build", "workspace": str(build.workspace)}
    gateway.agent["allowed_tools"] = ["Bash"]
    await gateway.start()
    model.script("cue-work", bash(f"touch made.txt {hold}"), Say("worked"))
    chat.say("cue-work")
    await chat.sees("worked")
    await eventually(held.exists, "the checkpoint to begin")

    await build.kill()
    hold.unlink()
    await build.start()
    assert "1 file" in (await chat.offered("Undo")).text
