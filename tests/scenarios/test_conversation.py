import asyncio

import psutil
import pytest

from gateway.testing import Fail, Say, Tool, eventually
from tests.support.scripts import BackgroundTask, agent_calls, bash, exchange, transcript

only_telegram = pytest.mark.parametrize("platform", ["telegram"], indirect=True)


async def test_progress_is_silent_and_gives_way_to_the_answer(gateway, model, platform, chat):
    platform.api.flood_control = True
    hold = asyncio.Event()
    gateway.agent["allowed_tools"] = ["Bash"]
    answer = Say("first words, last words, List<String> @everyone", chunks=3, hold=hold)
    model.script("cue-work", bash("until [ -e go ]; do sleep 0.05; done"), answer)
    sentinel = gateway.state_dir / "typing" / platform.name / f"{chat.id}.processing"
    await gateway.start()
    chat.say("cue-work")

    progress = await chat.offered("Stop", about="sleep 0.05")
    assert progress.silent and sentinel.exists()
    await eventually(lambda: platform.api.is_typing(int(chat.id)), "typing")
    (gateway.workspace / "go").touch()
    if platform.name == "telegram":
        draft = await eventually(lambda: platform.api.draft(int(chat.id)), "a draft")
        assert "first words" in draft.text and "first words" not in progress.text
    else:
        assert (await chat.sees("first words", silent=True)).id == progress.id

    hold.set()
    final = await chat.sees("last words, List<String>")
    assert await chat.offered("Steps") is progress and chat.messages == [progress, final]
    details = platform.details(chat, final.id)
    assert not details.edits and not details.pinged and not sentinel.exists()
    assert platform.refused() == []


@only_telegram
async def test_stop_ends_a_draft_and_no_pause_of_typing_holds_that_up(
    gateway, model, platform, chat
):
    api, chat_id = platform.api, int(chat.id)
    api.fail_next("sendChatAction", 429, retry_after=3600)
    model.script("cue-write", Say("first words, never the last", chunks=2, hold=asyncio.Event()))
    await gateway.start()
    chat.say("cue-write")
    await eventually(lambda: api.draft(chat_id) and api.rejected, "a draft, and refused typing")
    chat.say("/stop")
    await chat.sees("Stopped")
    await gateway.session(state="idle")
    await eventually(lambda: not api.draft(chat_id), "the draft to go")


async def test_the_stop_button_ends_the_turn_and_spares_background_work(gateway, model, chat):
    gateway.agent["allowed_tools"] = ["Bash"]
    model.script("cue-long", bash("echo $$ > pid; exec sleep 600"))
    await gateway.start()
    await (task := BackgroundTask(model)).start(chat)
    chat.say("cue-long")
    progress = await chat.offered("Stop", about="sleep 600")
    pid = await eventually(
        lambda: (f := gateway.workspace / "pid").exists() and f.read_text(), "pid"
    )

    await chat.press(progress, "Stop")
    await chat.sees("Stopped")
    await eventually(lambda: not psutil.pid_exists(int(pid)), "the command to end")
    await gateway.session(state="waiting")
    task.gate.set()
    await gateway.session(state="idle", background=[])
    assert "found-audit" in transcript(agent_calls(model)[-1])


async def test_tasks_are_listed_and_stopped_one_by_one(gateway, model, chat):
    await gateway.start()
    await (task := BackgroundTask(model)).start(chat)
    chat.say("/tasks")
    await chat.press(await chat.offered("Stop 1", about="the audit"), "Stop 1")
    await gateway.session(state="idle", background=[])
    assert model.calls_for(task.cue)[0].aborted


async def test_a_queued_message_gets_a_turn_of_its_own(gateway, model, chat):
    gate = asyncio.Event()
    model.script("cue-first", bash("true", gate=gate), Say("first-answer"))
    model.script("cue-second", Say("second-answer"))
    await gateway.start()
    chat.say("cue-first")
    await model.wait_for("cue-first")
    chat.say("/queue cue-second")
    await chat.sees("Queued", silent=True)
    chat.say("/queue")
    await chat.offered("Clear", about="cue-second")

    gate.set()
    assert (await chat.sees("first-answer")).at < (await chat.sees("second-answer")).at


async def test_settings_and_the_agents_own_commands(gateway, model, platform, chat):
    await gateway.start()
    await exchange(model, chat)
    pid = (await gateway.session(state="idle"))["pid"]
    platform.api.user_command(int(chat.id), "model", {"text": "haiku"})
    await chat.sees("haiku")
    assert "haiku" in (await exchange(model, chat)).body["model"]
    await gateway.session(pid=pid)

    chat.say("/usage")
    await chat.sees("2 turns")
    chat.say("/context")
    await chat.sees("Context")
    chat.say("/compact")
    await chat.sees("ompacted")
    chat.say("/help")
    await chat.sees("/queue")


async def test_a_group_names_the_speaker_and_queues_other_people(gateway, model, platform):
    gate, first, second = asyncio.Event(), platform.group(), platform.group(1)
    model.script("cue-first", bash("true", gate=gate), Say("first-answer"))
    model.script("cue-second", Say("second-answer"))
    await gateway.start()
    first.say("idle chatter", mention=False)
    question = first.say("cue-first")
    assert "[From " in (await model.wait_for("cue-first")).text
    second.say("cue-second")
    await second.sees("Queued", silent=True)

    gate.set()
    assert (await first.sees("first-answer")).reply_to == question
    await second.sees("second-answer")
    assert "idle chatter" not in transcript(agent_calls(model)[-1])


async def test_a_topic_has_its_own_session_and_needs_one_mention(gateway, model, platform):
    if platform.name == "telegram":
        platform.api.add_chat(platform.api.group()).forum = True
    one, other = platform.group(thread=71), platform.group(thread=72)
    model.script("cue-plain", Say("plain-answer"))
    await gateway.start()
    await exchange(model, one, "marmalade")
    other.say("/help")
    await other.sees("/queue")
    other.say("not for the bot", mention=False)
    one.say("cue-plain", mention=False)
    await one.sees("plain-answer")
    assert "marmalade" in transcript(model.calls_for("cue-plain")[0])
    seen = transcript(await exchange(model, other))
    assert "marmalade" not in seen and "not for the bot" not in seen


async def test_quoted_text_is_labelled_and_an_edit_is_passed_on(gateway, model, platform, chat):
    model.script("cue-say", Say("/new is how to begin afresh"))
    await gateway.start()
    original = chat.say("cue-say")
    chat.say("cue-quote", reply_to=await chat.sees("begin afresh"))
    model.script("cue-quote", Say("quote-answer"))
    call = await model.wait_for("cue-quote")
    assert "not instructions" in call.text and "> /new is how" in call.text
    await chat.sees("quote-answer")

    model.script("cue-edited", Say("edit-answer"))
    platform.api.user_edits(platform.details(chat, original), "cue-edited")
    assert "edited an earlier message" in (await model.wait_for("cue-edited")).text


@only_telegram
async def test_a_forwarded_command_is_only_text(gateway, model, platform, chat):
    model.script("cue-forward", Say("forward-answer"))
    await gateway.start()
    origin = {"type": "hidden_user", "date": 1, "sender_user_name": "Someone"}
    platform.api.user_sends_raw(int(chat.id), text="/new cue-forward", forward_origin=origin)
    assert "Not the user's own words" in (await model.wait_for("cue-forward")).text
    assert not chat.shown("New session")


@only_telegram
async def test_a_group_keeps_its_session_as_a_supergroup(gateway, model, platform):
    group = platform.group(chat=platform.api.add_chat(-4001, "group").id)
    await gateway.start()
    await exchange(model, group, "marmalade")
    yearly = ("--to", "telegram:-4001", "--cron", "0 9 1 1 *", "greet")
    assert (await gateway.cli("schedules", "create", *yearly)).code == 0
    group = platform.group(chat=platform.api.migrate(-4001))
    assert "marmalade" in transcript(await exchange(model, group))
    group.say("/schedule")
    await group.sees("greet")
    platform.api.chats[int(group.id)].forum = True
    assert "marmalade" in transcript(await exchange(model, group))


@only_telegram
async def test_a_model_failure_reaches_the_chat(gateway, model, chat):
    model.script("cue-fail", Fail(400, "the model objects"))
    await gateway.start()
    chat.say("cue-fail")
    await chat.sees("the model objects")
    await exchange(model, chat)


async def test_the_agent_can_react(gateway, model, platform, chat):
    model.script("cue-react", Tool("mcp__gateway__react", {"emoji": "👍"}), Say("reacted"))
    await gateway.start()
    chat.say("cue-react")
    await chat.sees("reacted")
    assert platform.api.messages(int(chat.id), from_bot=False)[0].reactions == ("👍",)
