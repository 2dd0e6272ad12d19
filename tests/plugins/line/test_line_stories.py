"""A whole gateway on LINE."""

import asyncio
import re

import pytest

from gateway.testing import Say, Tool, eventually
from tests.support.scripts import bash

pytestmark = pytest.mark.parametrize("platform", ["line"], indirect=True)

FETCH = "Get waiting messages"


def question(text, *options, several=False):
    listed = [{"label": option, "description": f"about {option}"} for option in options]
    return {"question": text, "header": "Pick", "options": listed, "multiSelect": several}


async def test_questions_a_plan_and_an_approval_in_a_group(gateway, model, platform):
    api, chat, group = platform.api, platform.dm(), platform.group()
    questions = [
        question("Which drink?", "Tea", "Juice"),
        question("Which extras?", "Milk", "Sugar", "Lemon", several=True),
    ]
    model.script("cue-ask", Tool("AskUserQuestion", {"questions": questions}), Say("noted"))
    await gateway.start()
    chat.say("/mode plan")
    await chat.sees("plan")
    chat.say("cue-ask")
    first = await chat.offered("Juice")
    await chat.press(first, "Juice")
    card = await chat.offered("Done")
    for label in ("Milk", "Lemon", "Done"):
        await chat.press(card, label)
    await chat.sees("noted")
    asking, answered = model.calls_for("cue-ask")
    assert all(answer in answered.tool_results[0] for answer in ("Juice", "Milk, Lemon"))
    await chat.press(first, "Tea")
    await chat.sees("expired")
    assert api.pushes == []

    plan_file = re.search(r"/[\w/.-]+/plans/[\w-]+\.md", str(asking.body))[0]
    write = Tool("Write", {"file_path": plan_file, "content": "Boil the water first."})
    model.script("cue-plan", write, Tool("ExitPlanMode", {}), Say("under-way"))
    chat.say("cue-plan")
    card = await chat.offered("Approve")
    assert "Boil the water first." in chat.messages[chat.messages.index(card) - 1].text
    await chat.press(card, "Approve")
    await chat.sees("under-way")

    model.script("cue-run", bash("echo once >> ran"), Say("it-ran"))
    api.user_says(group.id, f"{api.mention} who am I?", anonymous=True)
    await group.sees("sent anonymously")
    group.say("cue-run")
    card = await group.offered("Allow")
    api.press(platform.details(group, card.id), "Allow", anonymous=True)
    command = await group.until(
        lambda: next((m.text for m in group.messages if m.text.startswith("/")), None), "a command"
    )
    assert not (gateway.workspace / "ran").exists()
    group.say(command, mention=False)
    await group.sees("it-ran")
    assert (gateway.workspace / "ran").read_text() == "once\n"
    assert platform.refused() == []


async def test_what_turns_cost_and_how_answers_come_once_the_quota_is_used_up(
    gateway, model, platform
):
    api, chat, stranger = platform.api, platform.dm(), platform.dm(1, allowed=False)
    gateway.config["channels"]["line"]["admins"] = []  # The warning would cost a push.
    model.script("cue-quick", bash("pwd", text="a remark " * 200), Say("quick-answer"))

    async def slow_turn(name):
        gate = asyncio.Event()
        model.script(f"cue-{name}", bash("pwd"), Say(name, gate=gate))
        chat.say(f"cue-{name}")
        await model.wait_for(f"cue-{name}")
        api.expire_reply_tokens()
        gate.set()

    await gateway.start()
    stranger.say("hello")
    await stranger.sees("gateway pair")
    chat.say("cue-quick")
    await chat.sees("quick-answer")
    assert api.used == 0
    await slow_turn("slow")
    await chat.sees("slow")
    assert api.used == 1

    api.quota = 1
    await slow_turn("waiting")
    await eventually(lambda: platform.refused(), "the refusal of a push", changed=api.changed)
    chat.say("/file missing")
    await chat.press(await chat.offered(FETCH, about="waiting"), FETCH)
    await chat.sees("no file missing")
    assert api.used == 1


async def test_status_shows_a_wrong_token_an_outage_and_the_recovery(gateway, platform):
    api, chat = platform.api, platform.dm()

    async def status_has(words):
        async def found():
            return words in str((await gateway.call("status"))["channels"])

        await eventually(found, f"{words!r} in the status")

    token, api.token = api.token, "another-token"
    await gateway.start(wait=False)
    await eventually(lambda: "rejected the channel access token" in gateway.log, "the log")
    await status_has("rejected the channel access token")
    api.token = token
    await status_has("'healthy': True")
    api.outage(3600, 503)
    chat.say("/start")
    await status_has("status 503")
    api.outage(0)
    await chat.sees("Write here as you would")
    await status_has("'healthy': True")
    assert api.pushes == []
