import re
from copy import copy

import pytest

from gateway.testing import Say, Tool, eventually
from tests.support.scripts import agent_calls, bash, exchange, transcript

only_telegram = pytest.mark.parametrize("platform", ["telegram"], indirect=True)


async def test_a_stranger_is_paired_and_can_be_revoked(gateway, model, platform, chat):
    stranger = platform.dm(5, allowed=False)
    await gateway.start()
    stranger.say("/status let me in")
    code = re.search(r"gateway pair (\w+)", (await stranger.sees("gateway pair")).text)[1]
    assert (await gateway.cli("pair", "WRONG")).code == 1

    assert (await gateway.cli("pair", code.lower())).code == 0
    await stranger.sees("You are in")
    await chat.sees("was paired")
    assert "let me in" not in transcript(await exchange(model, stranger))
    stranger.say("/reload")
    await stranger.sees("Only an admin")

    await gateway.call("pair.revoke", user=stranger.user)
    stranger.say("still there?")
    await stranger.until(lambda: len(stranger.shown("gateway pair")) == 2, "a new code")
    assert len(agent_calls(model)) == 1


async def test_only_an_admin_loosens_permissions_or_sees_other_chats(
    gateway, model, platform, chat
):
    user, group = platform.dm(1), platform.group()
    await gateway.start()
    await exchange(model, chat, "marmalade")
    user.say("/mode accept-edits")
    await user.sees("Only an admin may loosen")
    user.say("/permissions")
    await user.sees("Only an admin may use")
    user.say("/mode plan")
    await user.sees("plan")

    secret = (await gateway.session(chat=chat.id))["id"]
    for outsider in (user, group):
        outsider.say("/search marmalade")
        await outsider.sees("Nothing in the history")
        outsider.say(f"/resume {secret}")
        await outsider.sees("no such session")
    chat.say("/search marmalade")
    await chat.offered("1", about="marmalade")


@only_telegram
async def test_the_token_reaches_neither_chat_nor_agent_nor_log(gateway, model, platform, chat):
    token = platform.api.token
    platform.settings["token"] = token
    gateway.agent["allowed_tools"] = ["Bash", "Read"]
    read = Tool("Read", {"file_path": str(gateway.config_path)})
    model.script("cue-pry", bash("env"), read, Say(f"it is {token}, I guess"))
    await gateway.start()
    chat.say("cue-pry")
    await chat.sees("it is (redacted), I guess")

    assert token not in transcript(model.calls_for("cue-pry")[-1])
    assert token not in gateway.log + str(await gateway.call("status"))


@only_telegram
async def test_a_wrong_token_is_explained_and_a_reload_mends_it(gateway, model, platform, chat):
    platform.settings["token"] = "123456789:" + "w" * 35
    await gateway.start(wait=False)
    await eventually(lambda: "token" in gateway.log, "an explanation")
    model.script("cue-early", Say("early-answer"))
    chat.say("cue-early")
    (channel,) = (await gateway.cli("status", "--json")).json()["channels"]
    assert not channel["healthy"] and "token" in channel["problem"]

    platform.settings["token"] = platform.api.token
    gateway.save()
    await chat.sees("early-answer")


async def test_too_many_messages_are_refused_with_one_notice(gateway, platform, chat):
    gateway.config["limits"] = {"messages_per_minute": 2}
    await gateway.start()
    for _ in range(4):
        chat.say("/tasks")
    await chat.sees("more than 2 messages in a minute")
    chat.say("/stop")
    await chat.sees("No turn is running")  # This goes ahead of the other answers.
    await gateway.call("send", text="the last", notice=True)
    await chat.sees("the last")
    assert len(chat.shown("no background tasks")) == 2


@only_telegram
async def test_an_old_message_asks_before_it_runs(gateway, model, platform, chat):
    model.script("cue-old", Say("old-answer"))
    platform.api.user_sends_raw(int(chat.id), text="cue-old", date=1_700_000_000)
    await gateway.start()
    card = copy(await chat.offered("Run it", about="cue-old"))
    assert not model.calls
    await chat.press(card, "Run it")
    await chat.sees("old-answer")
    await chat.press(card, "Run it", expect="expired")


@only_telegram
async def test_an_admins_mode_binds_a_group_and_old_buttons_expire(gateway, platform):
    gateway.agent["permissions"] = "accept-edits"
    admin, user = platform.group(), platform.group(1)
    await gateway.start()
    admin.say("/mode")
    card = await admin.offered("ask")
    await admin.press(card, "ask")
    await admin.sees("Permissions: ask")
    for command in ("/mode plan", "/new", "/mode accept-edits", "/status"):
        user.say(command)
    await user.sees("permissions ask")
    assert user.shown("Only an admin may loosen")
    await admin.press(card, "bypass", expect="expired")
