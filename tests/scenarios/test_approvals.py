import asyncio
import re
from copy import copy

from gateway.testing import Say, Tool
from tests.support.scripts import bash, exchange


def question(text, *options, several=False):
    listed = [{"label": option, "description": f"about {option}"} for option in options]
    return {"question": text, "header": "Pick", "options": listed, "multiSelect": several}


async def test_only_the_requester_or_an_admin_answers_and_only_once(gateway, model, platform):
    admin, asker, bystander = platform.group(), platform.group(1), platform.group(2)
    model.script("cue-run", bash("echo once >> ran"), Say("it-ran"))
    await gateway.start()
    asker.say("cue-run")
    card = copy(await asker.offered("Allow", about="echo once >> ran"))

    await bystander.press(card, "Allow", expect="Only the person who asked")
    await admin.press(card, "Allow")
    await asker.sees("it-ran")
    assert not asker.shown("echo once")[0].buttons
    await asker.press(card, "Allow", expect="expired")
    assert (gateway.workspace / "ran").read_text() == "once\n"


async def test_allow_for_session_outlasts_the_process_and_writes_nothing(gateway, model, chat):
    gateway.config["sessions"]["idle_timeout"] = 0.3
    model.script("cue-one", bash("python3 -V"), Say("first-done"))
    model.script("cue-two", bash("python3 -V"), Say("second-done"))
    model.script("cue-three", bash("python3 -V"), Say("third-done"))
    await gateway.start()
    chat.say("cue-one")
    await chat.press(await chat.offered("Allow for session", about="covers"), "Allow for session")
    await chat.sees("first-done")
    await gateway.session(state="stopped")

    chat.say("cue-two")
    await chat.sees("second-done")
    chat.say("/new")
    chat.say("cue-three")
    await chat.press(await chat.offered("Deny"), "Deny")
    await chat.sees("third-done")
    assert list(gateway.workspace.iterdir()) == []


async def test_questions_take_one_choice_several_or_typed_words(gateway, model, chat):
    questions = [
        question("Which drink?", "Tea", "Juice"),
        question("Which extras?", "Milk", "Sugar", "Lemon", several=True),
        question("Which cup?", "Small", "Large"),
    ]
    model.script("cue-ask", Tool("AskUserQuestion", {"questions": questions}), Say("noted"))
    await gateway.start()
    chat.say("cue-ask")
    await chat.press(await chat.offered("Juice"), "Juice")
    for extra in ("Milk", "Lemon"):
        await chat.press(await chat.offered(extra), extra)
        await chat.offered(f"✓ {extra}")
    await chat.press(await chat.offered("Done"), "Done")
    await chat.offered("Small")
    chat.say("the chipped one")

    await chat.sees("noted")
    (result,) = model.calls_for("cue-ask")[1].tool_results
    assert all(answer in result for answer in ("Juice", "Milk, Lemon", "the chipped one"))


async def test_a_plan_is_shown_and_approved(gateway, model, chat):
    await gateway.start()
    chat.say("/mode plan")
    plan_file = re.search(r"/[\w/.-]+/plans/[\w-]+\.md", str((await exchange(model, chat)).body))[0]
    write = Tool("Write", {"file_path": plan_file, "content": "Boil the water first."})
    model.script("cue-plan", write, Tool("ExitPlanMode", {}), Say("under-way"))
    chat.say("cue-plan")
    await chat.press(await chat.offered("Approve"), "Approve")
    await chat.sees("under-way")
    assert chat.shown("Boil the water first.")
    session = await gateway.session()
    assert (await gateway.call("sessions.get", session=session["id"]))["permissions"] == "ask"


async def test_a_sub_agent_asks_between_turns(gateway, model, chat):
    gate = asyncio.Event()
    dispatch = Tool("Agent", {"description": "tidy up", "prompt": "task-tidy"})
    model.script("cue-go", dispatch, Say("dispatched"))
    model.script("task-tidy", bash("touch tidied", gate=gate), Say("all-tidy"))
    model.on_notification("all-tidy", Say("follow-up"))
    await gateway.start()
    chat.say("cue-go")
    await chat.sees("dispatched")
    gate.set()
    card = await chat.offered("Allow", about="sub-agent")
    chat.say("/tasks")
    assert "grace paused" in (await chat.sees("(agent, ")).text
    await chat.press(card, "Allow")
    await chat.sees("follow-up")
    assert (gateway.workspace / "tidied").exists()
