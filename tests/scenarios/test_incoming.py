"""Whatever a person sends, or points at, reaches the agent or is answered with a notice."""

import asyncio
import re
import time
from pathlib import Path

import pytest

from gateway.testing import Say
from tests.scenarios.test_files import PIXEL, images
from tests.support.chat_model import Message
from tests.support.discord_wire import blank_body
from tests.support.scripts import agent_calls, exchange, transcript

only_telegram = pytest.mark.parametrize("platform", ["telegram"], indirect=True)
only_discord = pytest.mark.parametrize("platform", ["discord"], indirect=True)


def forward(platform, chat, text):
    api = platform.api
    if platform.name == "telegram":
        origin = {"type": "hidden_user", "date": 1, "sender_user_name": "Someone"}
        api.user_sends_raw(int(chat.id), text=text, forward_origin=origin)
    else:
        snapshots = [{"message": {"embeds": [{"description": text}]}}]
        body = blank_body() | {"message_reference": {"type": 1}, "message_snapshots": snapshots}
        message = Message(api._snowflake(), int(chat.id), api.user_id, False, extra=body)
        api._publish("MESSAGE_CREATE", message)


def said(chat):
    """What the chat shows, but for a progress message."""
    return [message.text for message in chat.messages if "Stop" not in str(message.buttons)]


@only_telegram
async def test_a_comment_and_a_hundred_forwards_in_a_group_are_one_turn(gateway, model, platform):
    group = platform.group()
    model.script("cue-comment", Say("one-answer"))
    await gateway.start()
    group.say("cue-comment")
    for number in range(100):
        forward(platform, group, f"/new report-{number}")
    await group.sees("one-answer")
    (call,) = agent_calls(model)
    assert re.findall(r"> /new report-(\d+)", call.text) == [str(n) for n in range(100)]
    assert said(group) == ["one-answer"]


@only_telegram
async def test_forwards_that_come_after_the_turn_began_get_one_answer(
    gateway, model, platform, chat
):
    model.script("cue-comment", Say("too-early", gate=asyncio.Event()))
    await gateway.start()
    await exchange(model, chat)
    before = said(chat)
    chat.say("cue-comment")
    await model.wait_for("cue-comment")
    model.script("cue-comment", Say("one-answer"))
    sent = platform.api.messages(int(chat.id), from_bot=False)[-1]
    origin = {"type": "hidden_user", "date": 1, "sender_user_name": "Someone"}
    platform.api.user_sends_raw(
        int(chat.id), text="the-report", forward_origin=origin, date=sent.extra["date"]
    )
    await chat.sees("one-answer")
    assert said(chat) == [*before, "one-answer"] and not platform.refused()
    assert re.search("(?s)the-report.*cue-comment", agent_calls(model)[-1].text)


@only_telegram
async def test_a_command_spares_the_forwards_behind_it_and_long_ones_go_in_a_file(
    gateway, model, platform, chat
):
    model.script("forwarded-messages", Say("read-them"))
    await gateway.start()
    chat.say("/tasks")
    for number in range(30):
        forward(platform, chat, f"report-{number} " + "x" * 4000)
    await chat.sees("read-them")
    path = Path(re.search(r"own words: (.*)\]", agent_calls(model)[0].text)[1])
    assert (await asyncio.to_thread(path.read_text)).count("> report-") == 30
    assert chat.shown("no background tasks")
    chat.say("/sessions")
    await chat.sees("report-0")


@only_discord
async def test_forwards_follow_their_comment_into_its_thread(gateway, model, platform):
    platform.settings["threads"] = True
    group = platform.group()
    model.script("cue-comment", Say("one-answer"))
    await gateway.start()
    await exchange(model, platform.dm())
    forward(platform, group, "card-before")
    group.say("cue-comment")
    forward(platform, group, "card-after")
    await group.until(lambda: any("card-after" in c.text for c in agent_calls(model)), "the turn")
    await group.sees("one-answer")
    assert re.search("(?s)card-before.*card-after.*cue-comment", agent_calls(model)[-1].text)


@only_discord
async def test_a_threads_first_prompt_has_the_message_it_was_opened_on(gateway, model, platform):
    api = platform.api
    report = api.user_sends_file(api.group(), "a.png", PIXEL, caption="/new is broken", user_id=7)
    thread = platform.group(thread=report.id)
    await gateway.start()
    first, second = await exchange(model, thread), await exchange(model, thread)
    assert "opened on a message of user7" in first.text and "> /new is broken" in first.text
    assert len(images(first)) == 1 and transcript(second).count("is broken") == 1


async def test_a_thread_needs_no_mention_behind_a_first_prompt_that_still_waits(
    gateway, model, platform
):
    api = platform.api
    asked, other = (platform.group(thread=api.user_says(api.group(), t).id) for t in "ab")
    model.script("cue-more", Say("more-answer"))
    await gateway.start()
    await gateway.kill()
    other.say("/status")
    other.say("chatter", mention=False)
    asked.say("first-words")
    asked.say("cue-more", mention=False)
    await gateway.start()
    await asked.sees("more-answer")
    await other.sees("State:")
    assert not any("chatter" in transcript(call) for call in model.calls)


@only_telegram
async def test_old_forwards_are_asked_about_by_their_comment(gateway, platform, chat):
    sent = {"date": int(time.time()) - 7200}
    origin = {"type": "hidden_user", "date": 1, "sender_user_name": "Someone"}
    platform.api.user_sends_raw(int(chat.id), text="the-report", forward_origin=origin, **sent)
    platform.api.user_sends_raw(int(chat.id), text="the-comment", **sent)
    await gateway.start()
    assert "the-comment" in (await chat.offered("Run it")).text


async def test_a_reply_brings_its_picture_and_an_idle_edit_runs_nothing(gateway, model, platform):
    group, api = platform.group(), platform.api
    model.script("cue-look", Say("seen-it"))
    await gateway.start()
    name = "ใบแจ้งหนี้" * 12 + ".png"
    picture = api.user_sends_file(int(group.id), name, PIXEL)
    asked = api.user_says(int(group.id), f"{api.mention} /checkout cue-look", reply_to=picture)
    await group.sees("seen-it")
    (call,) = agent_calls(model)
    assert len(images(call)) == 1 and re.search(r"> \[Attached file: .*/ใบแจ้งหนี้.*png", call.text)

    api.user_edits(asked, asked.text)
    api.user_edits(asked, f"{api.mention} new-words")
    await group.until(lambda: "new-words" in agent_calls(model)[-1].text, "the edit's turn")
    assert transcript(agent_calls(model)[-1]).count("edited an earlier") == 1


@only_telegram
async def test_what_cannot_be_passed_on_gets_a_notice(gateway, model, platform, chat):
    group, api = platform.group(), platform.api
    await gateway.start()
    api.user_sends_raw(int(group.id), hologram={})
    api.user_sends_raw(int(chat.id), new_chat_title="A service message")
    api.user_sends_raw(int(chat.id), hologram={})
    await chat.sees("cannot read that kind of message")
    for text in ("chatter", "/status"):
        api.user_sends_raw(int(group.id), text=text, sender_chat=api._chat_json(int(group.id)))
    await group.sees("sent anonymously")
    assert len(said(chat)) == len(said(group)) == 1 and not model.calls

    model.script("cue-caption", Say("caption-answer"))
    api.user_sends_raw(int(chat.id), photo=[{"width": 1}], caption="cue-caption")
    await chat.sees("caption-answer")
    assert chat.shown("cannot read part") and "could not be read" in agent_calls(model)[0].text
