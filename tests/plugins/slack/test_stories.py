"""A whole gateway on Slack."""

import asyncio

import pytest

from gateway.testing import Say, eventually
from tests.support.scripts import bash, transcript

pytestmark = pytest.mark.parametrize("platform", ["slack"], indirect=True)


async def test_two_threads_of_a_channel_are_two_sessions(gateway, model, platform):
    api, group, finish = platform.api, platform.group(), asyncio.Event()
    model.script("cue-build", bash("touch built"), Say("it-is-built", gate=finish))
    model.script("cue-wait", Say("never", gate=asyncio.Event()))
    await gateway.start()
    topics = group.say("cue-build"), group.say("cue-wait")
    building, waiting = (platform.group(thread=ts) for ts in topics)

    card = await building.offered("Allow", about="touch built")
    await building.press(card, "Allow")
    progress = await building.offered("Stop")
    finish.set()
    await building.sees("it-is-built")
    assert await building.offered("Steps") is progress and not card.buttons
    assert (gateway.workspace / "built").exists()

    assert "cue-build" not in transcript(await model.wait_for("cue-wait"))
    await waiting.offered("Stop")
    waiting.say("!stop", mention=False)
    await waiting.sees("Stopped")

    def statuses():
        return {
            (c.params["thread_ts"], c.params["status"]) for c in api.calls if "setS" in c.method
        }

    set_and_cleared = {(ts, status) for ts in topics for status in ("is working…", "")}
    await eventually(lambda: statuses() == set_and_cleared, "each status", changed=api.changed)
    await eventually(lambda: not api.is_typing(api.group()), "no status")

    model.script("cue-more", Say("still-here"))
    sent = await gateway.cli("send", "cue-more", "--to", f"slack:{building.id}")
    assert sent.code == 0, sent
    await building.sees("still-here")
    assert "it-is-built" in transcript(model.calls_for("cue-more")[0])
    assert all(message.thread_id for message in api.messages(api.group(), from_bot=True))
    assert platform.refused() == [] and "UserWarning" not in gateway.log


async def test_in_a_thread_the_next_message_is_the_reply_to_a_card(gateway, model, platform):
    model.script("cue-build", bash("touch built"), Say("understood"))
    await gateway.start()
    topic = platform.group().say("cue-build")
    asker = platform.group(thread=topic)
    await asker.offered("Deny", about="Reply to this to deny with a reason")
    asker.say("!status", mention=False)
    await asker.sees("State")
    asker.say("not on a Friday", mention=False)
    await asker.sees("understood")
    assert "not on a Friday" in model.calls_for("cue-build")[1].tool_results[0]
    assert not (gateway.workspace / "built").exists()


async def test_a_reload_with_a_new_token_in_mid_turn_loses_nothing(gateway, model, platform):
    api, chat, finish = platform.api, platform.dm(), asyncio.Event()
    model.script("cue-work", Say("the-answer", gate=finish))
    model.script("cue-next", Say("the-next"))
    await gateway.start()
    chat.say("cue-work")
    progress = await chat.offered("Stop")

    api.token = platform.settings["token"] = "xoxb-reinstalled"
    api.app_token = platform.settings["app_token"] = "xapp-reinstalled"
    api.disconnect()
    chat.say("!queue cue-next")
    finish.set()
    await eventually(lambda: api.rejected, "the old token to be refused", changed=api.changed)
    gateway.save()
    await gateway.call("reload")

    await chat.sees("the-next")
    await chat.until(
        lambda: progress not in chat.messages or "Stop" not in progress.buttons, "no Stop"
    )
    # The reload may break off a post, which then comes with the mark of a possible repeat.
    answers = [m.text.split()[0] for m in chat.messages if m.text.startswith("the-")]
    assert answers == ["the-answer", "the-next"]
    assert api.socket.open_count == 1 and "Unclosed" not in gateway.log
