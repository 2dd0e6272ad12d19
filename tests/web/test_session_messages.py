"""Writing to any session over HTTP, and all that a turn gives back besides its answer."""

import asyncio
import base64

from gateway.testing import Say, Tool
from tests.agents import PIXEL
from tests.support.scripts import BackgroundTask, bash, exchange, told, transcript
from tests.web.client import MESSAGES

PICTURE = base64.b64decode(PIXEL)


async def test_a_message_and_its_answer_show_in_the_chat_once_across_a_crash(
    gateway, model, api, platform
):
    chat, go_on = platform.dm(), asyncio.Event()
    model.script("cue-desk", Say("Done at the desk.", gate=go_on))
    await gateway.start()
    await exchange(model, chat)
    session = f"/api/v1/sessions/{(await gateway.session())['id']}"
    note = (await api.request("POST", f"{session}/files?name=../my notes.txt", data=b"tea")).json
    picture = (await api.request("POST", f"{session}/files?name=dot.png", data=PICTURE)).json
    body = {
        "text": "cue-desk\n\n    # rm *.py *.md",
        "files": [note["id"], picture["id"]],
        "wait": 0,
    }
    once = {"Idempotency-Key": "desk"}

    posted = await api.post(f"{session}/messages", body, headers=once)
    call = await model.wait_for("cue-desk")
    await chat.sees("From the operator", silent=True)
    await gateway.kill()
    await gateway.start()
    go_on.set()
    again = await api.post(f"{session}/messages", body | {"wait": 60}, headers=once)

    assert (posted.status, again.status, again.json["text"]) == (202, 200, "Done at the desk.")
    assert (await api.get(posted.headers["Location"])).json == again.json
    await chat.sees("Done at the desk.")
    [shown] = chat.shown("From the operator")
    assert all(
        part in shown.text for part in ("\u00a0" * 4 + "# rm *.py *.md", "my_notes.txt", "dot.png")
    )
    assert len(model.calls_for("cue-desk")) == 1
    assert "image/png" in transcript(call)
    [path] = gateway.state_dir.glob("attachments/*/*/my_notes.txt")
    assert f"[Attached file: {path}]" in call.text and path.read_text() == "tea"
    assert (await api.post(f"{session}/messages", {"text": "other"}, headers=once)).status == 422
    assert (await api.get(f"{MESSAGES}/{again.json['id']}")).status == 404


async def test_an_archived_session_answers_under_its_label_and_the_chat_stays(
    gateway, model, serve, chat
):
    model.script("cue-old", Say("Still here."))
    api = await serve()
    await exchange(model, chat, "the first")
    first = (await gateway.session(state="idle"))["id"]
    await told(chat, "/archive", "rchived")
    await exchange(model, chat)

    answer = await api.post(f"/api/v1/sessions/{first}/messages", {"text": "cue-old"})

    assert answer.json["text"] == "Still here."
    assert "the first" in (await chat.sees("Still here.")).text
    session = (await api.get(f"/api/v1/sessions/{first}")).json
    assert (session["archived"], session["current"]) == (False, False)


async def test_a_message_steers_the_turn_or_waits_for_the_next(gateway, model, serve):
    go_on = asyncio.Event()
    gateway.agent["allowed_tools"] = ["Bash"]
    model.script("cue-slow", bash("true", gate=go_on), Say("Slow is done."))
    model.script("cue-queued", Say("Queued is done."))
    api = await serve()
    slow = await api.post(MESSAGES, {"text": "cue-slow", "wait": 0})
    await model.wait_for("cue-slow")
    session = f"/api/v1/sessions/{(await gateway.session())['id']}"

    queued = await api.post(f"{session}/messages", {"text": "cue-queued", "wait": 0})
    steering = {"text": "and be quick", "steer": True}
    async with api.stream(f"{session}/messages", steering) as stream:
        await stream.next("state", state="working")
        assert (await api.get(session)).json["held"] == ["cue-queued"]
        go_on.set()
        steered = (await stream.next("answer")).data

    assert (await api.get(f"{slow.headers['Location']}?wait=60")).json["text"] == steered["text"]
    last = await api.get(f"{queued.headers['Location']}?wait=60")
    assert last.json["text"] == "Queued is done."


async def test_a_turn_gives_its_replies_files_and_follow_ups(gateway, model, api):
    (gateway.workspace / "report.html").write_text("<script>1</script>")
    task, other = BackgroundTask(model), BackgroundTask(model, "other")
    reply = Tool("mcp__gateway__reply", {"text": "Half way.", "files": ["report.html"]})
    model.script("cue-audit", reply, task.dispatch, Say("Sent off."))
    model.script("cue-other", other.dispatch, Say("That too."))
    await gateway.start()

    first = await api.post(MESSAGES, {"text": "cue-audit"})
    second = await api.post(MESSAGES, {"text": "cue-other"})
    [file] = first.json["files"]
    assert (first.json["replies"], first.json["follow_ups"]) == (["Half way."], [])
    assert (second.json["replies"], second.json["files"]) == ([], [])
    assert (first.status, first.json["background"]) == (200, True)
    assert (await api.get(f"{first.headers['Location']}?follow_ups=true")).status == 202

    (gateway.workspace / "report.html").unlink()
    await gateway.kill()
    await gateway.start()
    async with api.stream(f"{first.headers['Location']}?follow_ups=true") as stream:
        await stream.next("state", state="done")
        task.gate.set()
        answer = (await stream.next("answer")).data
    assert (answer["text"], stream.deltas()) == ("Sent off.", "Sent off.")
    assert (answer["follow_ups"], answer["background"]) == ([task.report], False)

    other.gate.set()
    later = await api.get(f"{second.headers['Location']}?follow_ups=true&wait=60")
    assert (later.status, later.json["follow_ups"]) == (200, [other.report])
    download = await api.get(file["url"])
    assert (file["name"], download.text) == ("report.html", "<script>1</script>")
    assert download.headers["Content-Type"] == "application/octet-stream"
    assert download.headers["Content-Disposition"].startswith("attachment")


async def test_what_cannot_be_sent_is_refused_with_its_cause(gateway, model, api, chat):
    gateway.config["limits"] = {"attachment_mb": 2}
    await gateway.start()
    await exchange(model, chat)
    session = f"/api/v1/sessions/{(await gateway.session())['id']}"

    async def upload(size):
        return await api.request("POST", f"{session}/files?name=a", data=bytes(size))

    async def refusal(body):
        return (await api.post(f"{session}/messages", body)).json["error"]

    assert "at most 2 MiB" in (await upload(2 * 2**20 + 1)).json["error"]
    file = (await upload(2 * 2**20)).json
    [path] = gateway.state_dir.glob("attachments/*/file-*/a")
    path.unlink()
    path.symlink_to(gateway.config_path)
    assert (await api.get(file["url"])).status == 404
    assert "has no file" in await refusal({"text": "look", "files": [file["id"]]})
    assert "1 to 200,000" in await refusal({"text": " "})
    gateway.config["channels"] = {"renamed": gateway.config["channels"]["test"] | {"type": "test"}}
    gateway.save()
    await gateway.call("reload")
    assert "which the config has lost" in await refusal({"text": "hello"})
